package chaos

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/vestibule/vestibule/internal/testkit"
	"github.com/vestibule/vestibule/test/internal/cluster"
)

const (
	plainJSON  = "application/json"
	mergePatch = "application/merge-patch+json"
	applyPatch = "application/apply-patch+yaml"
)

// server is one replica, and a client of it that never retries.
type server struct {
	*cluster.Process
	name   string
	link   link
	peer   *server
	host   string
	client *http.Client
	// These are clients of it that are the users in testdata/tokens.csv.
	owner, rival, approver *server
	// idle is how many goroutines it had before any load.
	idle int
}

func (w *world) startServers(dir string) {
	ctx := w.t.Context()
	configuration := w.writeConfiguration(dir)
	var kubeconfigs [2]string
	for i := range w.servers {
		s := &server{name: fmt.Sprint("server", i)}
		s.link.restore(ctx)
		var urls []string
		for _, member := range w.etcd.addresses {
			url, err := s.link.forward(ctx, member)
			testkit.Must(w.t, err)
			urls = append(urls, url)
		}
		var err error
		s.Process, kubeconfigs[i], err = cluster.Standalone(ctx, filepath.Join(dir, s.name),
			"--etcd-servers="+strings.Join(urls, ","), "--etcd-compaction-interval=0",
			"--initializer-config="+configuration, "--token-auth-file=testdata/tokens.csv", "--initializer-wait="+longestHold.String())
		testkit.Must(w.t, err)
		w.servers[i] = s
		w.killAtEnd(s.Process)
	}
	w.start(w.servers[0].Process, w.servers[1].Process)

	for i, s := range w.servers {
		config, err := clientcmd.BuildConfigFromFlags("", kubeconfigs[i])
		testkit.Must(w.t, err)
		s.client, err = rest.HTTPClientFor(config)
		testkit.Must(w.t, err)
		s.host, s.peer = config.Host, w.servers[1-i]
		as := func(token string) *server {
			user := rest.AnonymousClientConfig(config)
			user.BearerToken = token
			client, err := rest.HTTPClientFor(user)
			testkit.Must(w.t, err)
			return &server{name: s.name, host: s.host, client: client}
		}
		s.owner, s.rival, s.approver = as("owner"), as("rival"), as("approver")
	}
	definition, err := os.ReadFile("testdata/widgets.yaml")
	testkit.Must(w.t, err)
	w.apply("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/widgets.example.com", definition)
	w.apply("/api/v1/namespaces/"+checkedNamespace, encode(document{APIVersion: "v1", Kind: "Namespace", Metadata: meta{Name: checkedNamespace}}))
	for _, s := range w.servers {
		testkit.Must(w.t, w.await(func(ctx context.Context) error {
			for _, client := range []*server{s, s.owner, s.rival, s.approver} { // Each connection has its goroutines.
				if _, err := client.text(ctx, kinds[1].path()); err != nil {
					return err
				}
			}
			stacks, err := s.goroutines(ctx)
			s.idle = len(stacks)
			return err
		}))
	}
}

// writeConfiguration returns a folder with the initializers, and with the checks at the address of their webhook.
func (w *world) writeConfiguration(dir string) string {
	dir, webhook := filepath.Join(dir, "configuration"), w.serveScanner()
	testkit.Must(w.t, os.Mkdir(dir, 0o700))
	for _, name := range []string{"initializers.yaml", "checks.yaml"} {
		text, err := os.ReadFile(filepath.Join("testdata", name))
		testkit.Must(w.t, err)
		testkit.Must(w.t, os.WriteFile(filepath.Join(dir, name), []byte(os.Expand(string(text), func(key string) string { return webhook[key] })), 0o600))
	}
	return dir
}

func (w *world) apply(path string, manifest []byte) {
	testkit.Must(w.t, w.await(func(ctx context.Context) error {
		if code, _ := w.servers[0].call(ctx, http.MethodPatch, path+"?fieldManager=chaos", applyPatch, manifest); code != http.StatusOK && code != http.StatusCreated {
			return fmt.Errorf("applying %s: %d", path, code)
		}
		return nil
	}))
}

func (s *server) send(ctx context.Context, method, path, contentType string, body []byte) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, s.host+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", contentType)
	req.Header.Set("Accept-Encoding", "identity")
	return s.client.Do(req)
}

// call returns the code 0 if no whole reply came.
func (s *server) call(ctx context.Context, method, path, contentType string, body []byte) (code int, reply document) {
	response, err := s.send(ctx, method, path, contentType, body)
	if err != nil {
		return 0, reply
	}
	defer func() { _ = response.Body.Close() }()
	if json.NewDecoder(response.Body).Decode(&reply) != nil {
		return 0, document{}
	}
	return response.StatusCode, reply
}

func (s *server) get(ctx context.Context, path string) (int, document) {
	return s.call(ctx, http.MethodGet, path, plainJSON, nil)
}

type event struct {
	Type   string   `json:"type"`
	Object document `json:"object"`
}

// events yields a watch's events until it ends.
func (s *server) events(ctx context.Context, path string) func(func(event) bool) {
	return func(yield func(event) bool) {
		response, err := s.send(ctx, http.MethodGet, path, plainJSON, nil)
		if err != nil {
			return
		}
		defer func() { _ = response.Body.Close() }()
		for decoder := json.NewDecoder(response.Body); response.StatusCode == http.StatusOK; {
			var e event
			if decoder.Decode(&e) != nil || !yield(e) {
				return
			}
		}
	}
}

func (s *server) text(ctx context.Context, path string) (string, error) {
	response, err := s.send(ctx, http.MethodGet, path, plainJSON, nil)
	if err != nil {
		return "", err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("GET %s from %s: %s", path, s.name, response.Status)
	}
	return string(body), err
}

// goroutines returns the stack of each.
func (s *server) goroutines(ctx context.Context) ([]string, error) {
	profile, err := s.text(ctx, "/debug/pprof/goroutine?debug=2")
	return strings.Split(profile, "\n\n"), err
}

// metric returns the sum of the series that begin with prefix, and how many there are.
func (s *server) metric(ctx context.Context, prefix string) (sum float64, series int, err error) {
	page, err := s.text(ctx, "/metrics")
	for line := range strings.Lines(page) {
		if strings.HasPrefix(line, prefix) {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64)
			if err != nil {
				return 0, 0, err
			}
			sum, series = sum+value, series+1
		}
	}
	return sum, series, err
}
