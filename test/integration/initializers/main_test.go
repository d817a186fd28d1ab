// Package initializers_test follows objects through the gate of a real server, as a client in any language would: by plain HTTP.
package initializers_test

import (
	"context"
	"io"
	"log"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission"

	"github.com/vestibule/vestibule/internal/sample"
	"github.com/vestibule/vestibule/options"
	"github.com/vestibule/vestibule/standalone"
	"github.com/vestibule/vestibule/vestibuletest"
)

const (
	stepA = "a.example.com"
	stepB = "b.example.com"
	stepC = "c.example.com"
)

var (
	shared   *vestibuletest.Server
	auditLog string
	// hooks maps a namespace to the hook of the test that owns it.
	hooks sync.Map
)

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "initializers-")
	if err != nil {
		log.Fatal(err)
	}
	auditLog = filepath.Join(dir, "audit.log")
	shared, err = vestibuletest.New(serverConfig("--initializer-wait=2m", "--audit-policy-file=testdata/audit-policy.yaml", "--audit-log-path="+auditLog))
	if err != nil {
		log.Fatal(err)
	}
	m.Run()
	if err := shared.Stop(); err != nil {
		log.Fatal(err)
	}
	if err := os.RemoveAll(dir); err != nil {
		log.Fatal(err)
	}
}

func serverConfig(args ...string) vestibuletest.Config {
	return vestibuletest.Config{
		APIs: []standalone.API{sample.API()},
		CRDs: os.DirFS("testdata/crds"),
		Args: args,
		Admission: func(o *options.AdmissionOptions) {
			o.Register("Hook", func(io.Reader) (admission.Interface, error) { return hookPlugin{}, nil })
		},
	}
}

// A hook is a test's own Go plugin.
type hook struct {
	mutate, validate func(context.Context, admission.Attributes, metav1.Object) error
}

type hookPlugin struct{}

func (hookPlugin) Handles(admission.Operation) bool { return true }

func (hookPlugin) Admit(ctx context.Context, a admission.Attributes, _ admission.ObjectInterfaces) error {
	if h := hookOf(a); h.mutate != nil {
		obj, _ := meta.Accessor(a.GetObject())
		return h.mutate(ctx, a, obj)
	}
	return nil
}

func (hookPlugin) Validate(ctx context.Context, a admission.Attributes, _ admission.ObjectInterfaces) error {
	if h := hookOf(a); h.validate != nil {
		obj, _ := meta.Accessor(a.GetObject())
		return h.validate(ctx, a, obj)
	}
	return nil
}

func hookOf(a admission.Attributes) hook {
	if a.GetResource().Resource == "events" { // The server writes them, at a time of its own.
		return hook{}
	}
	value, _ := hooks.Load(a.GetNamespace())
	h, _ := value.(hook)
	return h
}
