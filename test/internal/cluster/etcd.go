package cluster

import (
	"context"
	"fmt"
	"net/http"
	"path/filepath"

	"k8s.io/client-go/rest"
)

// Etcd is a single-member etcd that syncs its writes to disk.
type Etcd struct {
	*Process
	URL string
}

// StartEtcd starts the etcd that [Find] finds, with its data and log in dir.
func StartEtcd(ctx context.Context, dir string) (*Etcd, error) {
	program, err := Find("etcd")
	if err != nil {
		return nil, err
	}
	clientPort, err := FreePort()
	if err != nil {
		return nil, err
	}
	peerPort, err := FreePort()
	if err != nil {
		return nil, err
	}
	url, peer := fmt.Sprintf("http://127.0.0.1:%d", clientPort), fmt.Sprintf("http://127.0.0.1:%d", peerPort)
	e := &Etcd{URL: url, Process: &Process{
		Path: program,
		Args: []string{
			"--data-dir=" + filepath.Join(dir, "etcd"),
			"--listen-client-urls=" + url,
			"--advertise-client-urls=" + url,
			"--listen-peer-urls=" + peer,
			"--initial-advertise-peer-urls=" + peer,
			"--initial-cluster=default=" + peer,
		},
		Log:   filepath.Join(dir, "etcd.log"),
		Ready: Answers(&rest.Config{Host: url}, "/health"),
	}}
	if err := e.Start(ctx); err != nil {
		return nil, err
	}
	return e, nil
}

// Answers returns a check, for [Process.Ready], that a GET of each path is answered with 200.
func Answers(server *rest.Config, paths ...string) func(context.Context) error {
	return func(ctx context.Context) error {
		client, err := rest.HTTPClientFor(server)
		if err != nil {
			return err
		}
		for _, path := range paths {
			req, err := http.NewRequestWithContext(ctx, http.MethodGet, server.Host+path, nil)
			if err != nil {
				return err
			}
			resp, err := client.Do(req)
			if err != nil {
				return err
			}
			_ = resp.Body.Close()
			if resp.StatusCode != http.StatusOK {
				return fmt.Errorf("GET %s: %s", path, resp.Status)
			}
		}
		return nil
	}
}
