package upgrade_test

import (
	"errors"
	"slices"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/testkit"
)

// client is one user's. All sees pending objects too.
type client struct{ ordinary, all dynamic.Interface }

func newClient(config *rest.Config) client {
	return client{dynamic.NewForConfigOrDie(config), dynamic.NewForConfigOrDie(initialization.OptIn(config))}
}

func in(c dynamic.Interface, obj object) dynamic.ResourceInterface {
	resource, _ := meta.UnsafeGuessKindToResource(obj.GroupVersionKind())
	return c.Resource(resource).Namespace(obj.GetNamespace())
}

func (c client) get(t *testing.T, obj object) (object, error) {
	return in(c.all, obj).Get(t.Context(), obj.GetName(), metav1.GetOptions{})
}

// lists reports whether an ordinary list has the object.
func (c client) lists(t *testing.T, obj object) bool {
	t.Helper()
	list, err := in(c.ordinary, obj).List(t.Context(), metav1.ListOptions{})
	testkit.Must(t, err)
	return slices.ContainsFunc(list.Items, func(item unstructured.Unstructured) bool { return item.GetUID() == obj.GetUID() })
}

func (c client) complete(t *testing.T, obj object, step string) error {
	t.Helper()
	current, err := c.get(t, obj)
	testkit.Must(t, err)
	testkit.Must(t, initialization.Complete(current, step))
	_, err = in(c.all, obj).Update(t.Context(), current, metav1.UpdateOptions{})
	return err
}

func (c client) remove(t *testing.T, obj object) {
	t.Helper()
	if err := in(c.ordinary, obj).Delete(t.Context(), obj.GetName(), metav1.DeleteOptions{}); !apierrors.IsNotFound(err) {
		testkit.Must(t, err)
	}
	c.awaitGone(t, obj)
}

func (c client) awaitGone(t *testing.T, obj object) {
	t.Helper()
	testkit.Eventually(t, func() error {
		if _, err := c.get(t, obj); !apierrors.IsNotFound(err) {
			return errors.Join(errors.New(obj.GetName()+" is still there"), err)
		}
		return nil
	})
}

func (c client) awaitVisible(t *testing.T, obj object) {
	t.Helper()
	testkit.Eventually(t, func() error {
		if !c.lists(t, obj) {
			return errors.New(obj.GetName() + " is not listed")
		}
		return nil
	})
}
