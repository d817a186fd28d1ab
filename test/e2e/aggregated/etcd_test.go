//go:build e2e

package aggregated

import (
	"context"
	"fmt"
	"net/url"

	"go.etcd.io/etcd/server/v3/embed"
	"k8s.io/client-go/rest"

	"github.com/vestibule/vestibule/internal/testkit"
	"github.com/vestibule/vestibule/test/internal/cluster"
)

// startEtcd runs the replicas' etcd on a TCP port, as a deployment has it. Package embeddedetcd's socket will not do:
// in gRPC 1.82.1, a burst of calls that fills a Unix socket's small buffers blocks both ends until the keepalive fails.
func startEtcd(ctx context.Context, dir string) (endpoint string, stop func(), err error) {
	port, err := cluster.FreePort()
	if err != nil {
		return "", nil, err
	}
	address := url.URL{Scheme: "http", Host: fmt.Sprint("127.0.0.1:", port)}
	c := embed.NewConfig()
	c.Dir, c.LogLevel = dir, "fatal"
	c.ListenClientUrls, c.AdvertiseClientUrls, c.ListenPeerUrls = []url.URL{address}, []url.URL{address}, nil
	etcd, err := embed.StartEtcd(c)
	if err != nil {
		return "", nil, err
	}
	healthy := cluster.Answers(&rest.Config{Host: address.String()}, "/health")
	if err := testkit.Poll(ctx, func() error { return healthy(ctx) }); err != nil {
		etcd.Close()
		return "", nil, err
	}
	return address.String(), etcd.Close, nil
}
