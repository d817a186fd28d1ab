package standalone_test

import (
	"context"
	"io"
	"os"
	"sync"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apiserver/pkg/admission"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/testkit"
	"github.com/vestibule/vestibule/options"
	"github.com/vestibule/vestibule/vestibuletest"
)

// pause keeps a create in admission.
type pause struct {
	reached chan struct{}
	resume  chan struct{}
}

// pauser is a plugin that stands for a slow webhook. It pauses the next create in a namespace.
type pauser struct{ byNamespace sync.Map }

func (*pauser) Handles(operation admission.Operation) bool { return operation == admission.Create }

func (p *pauser) Admit(ctx context.Context, a admission.Attributes, _ admission.ObjectInterfaces) error {
	if next, ok := p.byNamespace.LoadAndDelete(a.GetNamespace()); ok {
		close(next.(pause).reached)
		select {
		case <-next.(pause).resume:
		case <-ctx.Done():
		}
	}
	return nil
}

func TestACreateDoesNotOutliveItsNamespace(t *testing.T) {
	plugin := &pauser{}
	server := vestibuletest.Start(t, vestibuletest.Config{CRDs: os.DirFS("testdata/crds"), Admission: func(o *options.AdmissionOptions) {
		o.Register("Pause", func(io.Reader) (admission.Interface, error) { return plugin, nil })
	}})
	c, optedIn := newClient(server.Admin()), newClient(initialization.OptIn(server.Admin()))

	create := func(t *testing.T, obj *unstructured.Unstructured) error {
		_, err := c.create(t, obj)
		return err
	}
	ways := map[string]struct {
		object func(namespace, name string) *unstructured.Unstructured
		send   func(*testing.T, *unstructured.Unstructured) error
	}{
		"create":          {configMap, create},
		"custom resource": {widget, create},
		"apply": {configMap, func(t *testing.T, obj *unstructured.Unstructured) error {
			_, err := c.resource(obj).Apply(t.Context(), obj.GetName(), obj, metav1.ApplyOptions{FieldManager: "test"})
			return err
		}},
		"pending": {configMap, func(t *testing.T, obj *unstructured.Unstructured) error {
			obj.SetAnnotations(map[string]string{initialization.Annotation: `{"pending": [{"name": "absent.example.com"}]}`})
			_, err := optedIn.create(t, obj)
			return err
		}},
	}
	for fate, tc := range map[string]struct {
		finalizers []string
		again      bool
		code       int32
		text       string
	}{
		"gone":       {code: 404, text: "namespaces"},
		"made again": {again: true, code: 409, text: "was deleted and made again"},
		"emptied":    {finalizers: []string{"example.com/keep"}, code: 403, text: "being terminated"},
	} {
		for name, way := range ways {
			t.Run(fate+"/"+name, func(t *testing.T) {
				t.Parallel()
				ns := object(`{apiVersion: v1, kind: Namespace, metadata: {generateName: late-}}`)
				ns.SetFinalizers(tc.finalizers)
				ns = c.mustCreate(t, ns)
				obj, p := way.object(ns.GetName(), "late"), pause{make(chan struct{}), make(chan struct{})}
				plugin.byNamespace.Store(ns.GetName(), p)
				answer := make(chan error, 1)
				go func() { answer <- way.send(t, obj) }()
				select {
				case <-p.reached:
				case err := <-answer:
					t.Fatalf("the create was not paused: %v", err)
				}

				deleteNamespace(t, c, ns.GetName())
				testkit.Eventually(t, func() error {
					got, err := c.CoreV1().Namespaces().Get(t.Context(), ns.GetName(), metav1.GetOptions{})
					if err == nil && len(got.Spec.Finalizers) == 0 && tc.finalizers != nil {
						return nil
					}
					return testkit.Refusal(err, 404, "")
				})
				if tc.again {
					c.mustCreate(t, namespace(ns.GetName()))
				}
				close(p.resume)

				testkit.Must(t, testkit.Refusal(<-answer, tc.code, tc.text))
				_, err := optedIn.get(t, obj)
				testkit.Must(t, testkit.Refusal(err, 404, "not found"))
				if tc.again {
					testkit.Eventually(t, func() error { return way.send(t, obj) })
				}
			})
		}
	}
}
