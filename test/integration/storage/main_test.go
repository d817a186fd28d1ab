// Package storage_test checks that the gate keeps its promises whatever etcd holds, and whatever happens to a resource's storage.
package storage_test

import (
	"context"
	"errors"
	"io"
	"log"
	"os"
	"sync"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"k8s.io/apiserver/pkg/admission"
	reload "k8s.io/apiserver/pkg/server/options/encryptionconfig/controller"

	"github.com/vestibule/vestibule/internal/server/embeddedetcd"
	"github.com/vestibule/vestibule/options"
	"github.com/vestibule/vestibule/vestibuletest"
)

var (
	shared *vestibuletest.Server
	// etcd reads and writes behind the servers' backs.
	etcd *clientv3.Client
	// validators maps a resource to the func(context.Context, admission.Attributes) error of the test that owns it.
	validators sync.Map
)

func TestMain(m *testing.M) {
	reload.EncryptionConfigFileChangePollDuration = 100 * time.Millisecond
	dir, err := os.MkdirTemp("", "storage-")
	if err != nil {
		log.Fatal(err)
	}
	member, err := embeddedetcd.Start(context.Background(), dir)
	if err != nil {
		log.Fatal(err)
	}
	if etcd, err = clientv3.New(clientv3.Config{Endpoints: []string{member.URL()}, Logger: zap.NewNop()}); err != nil {
		log.Fatal(err)
	}
	if shared, err = vestibuletest.New(serverConfig()); err != nil {
		log.Fatal(err)
	}
	m.Run()
	if err := errors.Join(shared.Stop(), etcd.Close(), member.Close(), os.RemoveAll(dir)); err != nil {
		log.Fatal(err)
	}
}

func serverConfig(args ...string) vestibuletest.Config {
	return vestibuletest.Config{
		Args: append(args, "--etcd-servers="+etcd.Endpoints()[0], "--initializer-wait=2m"),
		Admission: func(o *options.AdmissionOptions) {
			o.Register("Validator", func(io.Reader) (admission.Interface, error) {
				return validator{admission.NewHandler(admission.Create)}, nil
			})
		},
	}
}

type validator struct{ *admission.Handler }

func (validator) Validate(ctx context.Context, a admission.Attributes, _ admission.ObjectInterfaces) error {
	if validate, ok := validators.Load(a.GetResource().Resource); ok {
		return validate.(func(context.Context, admission.Attributes) error)(ctx, a)
	}
	return nil
}
