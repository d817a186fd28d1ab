package clusterplugins

import (
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/testkit"
)

type object = unstructured.Unstructured

func parse(format string, args ...any) *object {
	obj := &object{}
	if err := yaml.Unmarshal(fmt.Appendf(nil, format, args...), obj); err != nil {
		panic(err)
	}
	return obj
}

// client makes a test's requests as one user.
type client struct {
	*testing.T
	config *rest.Config
}

func (c client) optedIn() client { return client{c.T, initialization.OptIn(c.config)} }

func (c client) of(obj *object) dynamic.ResourceInterface {
	resource, _ := meta.UnsafeGuessKindToResource(obj.GroupVersionKind())
	return dynamic.NewForConfigOrDie(c.config).Resource(resource).Namespace(obj.GetNamespace())
}

func (c client) create(obj *object, dryRun ...string) error {
	_, err := c.of(obj).Create(c.Context(), obj, metav1.CreateOptions{DryRun: dryRun})
	return err
}

func (c client) get(obj *object) (*object, error) {
	return c.optedIn().of(obj).Get(c.Context(), obj.GetName(), metav1.GetOptions{})
}

func (c client) patch(obj *object, patch string, subresource ...string) error {
	_, err := c.of(obj).Patch(c.Context(), obj.GetName(), types.MergePatchType, []byte(patch), metav1.PatchOptions{}, subresource...)
	return err
}

func (c client) delete(obj *object) error {
	return c.of(obj).Delete(c.Context(), obj.GetName(), metav1.DeleteOptions{})
}

// hold starts a create, and returns once the object is pending. The channel gets the create's outcome.
func (c client) hold(obj *object) <-chan error {
	c.Helper()
	outcome := make(chan error, 1)
	go func() { outcome <- c.create(obj) }()
	testkit.Eventually(c.T, func() error {
		select {
		case err := <-outcome:
			c.Fatalf("the create was not held: %v", err)
		default:
		}
		_, err := c.get(obj)
		return err
	})
	return outcome
}

// answer edits a pending object, and takes its step: as a rejection if there is a reason.
func (c client) answer(obj *object, spec *object, reason error) error {
	c.Helper()
	pending, err := c.get(obj)
	c.ok(err)
	if spec != nil {
		pending.Object["spec"] = spec.Object["spec"]
	}
	step := pending.GetLabels()[initialization.Label]
	if reason != nil {
		c.ok(initialization.Reject(pending, step, reason))
	} else {
		c.ok(initialization.Complete(pending, step))
	}
	_, err = c.optedIn().of(obj).Update(c.Context(), pending, metav1.UpdateOptions{})
	return err
}

func (c client) ok(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

func (c client) refused(err error, code int32, text string) {
	c.Helper()
	c.ok(testkit.Refusal(err, code, text))
}

func (c client) awaitGone(obj *object) {
	c.Helper()
	testkit.Eventually(c.T, func() error {
		_, err := c.get(obj)
		return testkit.Refusal(err, 404, "")
	})
}
