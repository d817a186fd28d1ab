package chaos

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"
	"k8s.io/client-go/rest"

	"github.com/vestibule/vestibule/internal/testkit"
	"github.com/vestibule/vestibule/test/internal/cluster"
)

// memberVariable names a configuration file, and makes the test binary a member of etcd.
const memberVariable = "VESTIBULE_CHAOS_ETCD"

// A killed process loses nothing that it has written, so the members need not sync.
const memberConfig = `
name: member%d
data-dir: %q
listen-client-urls: http://%[3]s
advertise-client-urls: http://%[3]s
listen-peer-urls: http://%[4]s
initial-advertise-peer-urls: http://%[4]s
initial-cluster: %[5]s
unsafe-no-fsync: true
log-level: error
`

func runMember(file string) error {
	config, err := embed.ConfigFromFile(file)
	if err != nil {
		return err
	}
	member, err := embed.StartEtcd(config)
	if err != nil {
		return err
	}
	return <-member.Err()
}

// etcd is three processes, and a client that no fault is aimed at.
type etcd struct {
	*clientv3.Client
	members   [3]*cluster.Process
	addresses [3]string
}

func (w *world) startEtcd(dir string) {
	self, err := os.Executable()
	testkit.Must(w.t, err)
	e := &etcd{}
	var peers, initial [3]string
	for i := range e.members {
		e.addresses[i], peers[i] = w.freeAddress(), w.freeAddress()
		initial[i] = fmt.Sprintf("member%d=http://%s", i, peers[i])
	}
	for i := range e.members {
		data := filepath.Join(dir, fmt.Sprint("member", i))
		testkit.Must(w.t, os.WriteFile(data+".yaml", fmt.Appendf(nil, memberConfig, i, data, e.addresses[i], peers[i], strings.Join(initial[:], ",")), 0o600))
		e.members[i] = &cluster.Process{
			Path: self, Env: []string{memberVariable + "=" + data + ".yaml"}, Log: data + ".log",
			Ready: cluster.Answers(&rest.Config{Host: "http://" + e.addresses[i]}, "/health"),
		}
		w.killAtEnd(e.members[i])
	}
	w.start(e.members[:]...)

	e.Client, err = clientv3.New(clientv3.Config{Endpoints: e.addresses[:], Logger: zap.NewNop()})
	testkit.Must(w.t, err)
	w.t.Cleanup(func() { _ = e.Close() })
	w.etcd, w.history = e, record(w.t, e.Client)
}

// leader returns the index of the member that leads.
func (e *etcd) leader(ctx context.Context) (int, error) {
	for i, address := range e.addresses {
		if status, err := e.Status(ctx, address); err == nil && status.Leader == status.Header.MemberId {
			return i, nil
		}
	}
	return 0, errors.New("etcd has no leader")
}

func (w *world) freeAddress() string {
	port, err := cluster.FreePort()
	testkit.Must(w.t, err)
	return fmt.Sprint("127.0.0.1:", port)
}

// start starts processes at the same time, and waits until all are ready.
func (w *world) start(processes ...*cluster.Process) {
	results := make(chan error)
	for _, p := range processes {
		go func() { results <- p.Start(w.t.Context()) }()
	}
	var err error
	for range processes {
		err = errors.Join(err, <-results)
	}
	testkit.Must(w.t, err)
}

// kill sends SIGKILL. A process that has ended by itself fails the test.
func (w *world) kill(p *cluster.Process) {
	if !p.Running() {
		w.t.Errorf("the process that writes %s has ended by itself:\n%s", filepath.Base(p.Log), p.Tail())
	}
	testkit.Must(w.t, p.Kill())
}

func (w *world) killAtEnd(p *cluster.Process) { w.t.Cleanup(func() { w.kill(p) }) }
