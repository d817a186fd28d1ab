//go:build e2e

package differential

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/vestibule/vestibule/internal/testkit"
	"github.com/vestibule/vestibule/test/internal/cluster"
)

// A story is a family of objects, and what becomes of it. testdata/setup/collection.yaml describes the fields.
type story struct {
	Objects map[string]member
	Steps   []struct {
		Delete  map[string]metav1.DeletionPropagation
		Release string
		Left    map[string]string
	}
}

type member struct {
	Kind               string
	Elsewhere, Missing bool
	Owners, Blocks     []string
	Finalizers         []string
}

var memberKinds = map[string]struct {
	apiVersion string
	namespaced bool
}{
	"ConfigMap": {"v1", true}, "Widget": {"example.com/v1", true}, "Unserved": {"example.org/v1", true},
	"Namespace": {"v1", false}, "ClusterRole": {"rbac.authorization.k8s.io/v1", false},
}

// TestGarbageCollection tells each story to kube-apiserver with its controller manager, and to a standalone server.
func TestGarbageCollection(t *testing.T) {
	c, err := cluster.Start(t.Context(), cluster.Config{
		Controllers: []string{"garbagecollector", "namespace"}, ControllerArgs: []string{"--kube-api-qps=500", "--kube-api-burst=500"},
	})
	cluster.Check(t, err)
	t.Cleanup(func() { cluster.Check(t, c.Stop()) })
	servers := map[string]*rest.Config{"kubernetes": c.Admin(), "standalone": rest.CopyConfig(startStandalone(t).config)}

	definition, err := os.ReadFile("../../integration/standalone/testdata/crds/widgets.yaml")
	cluster.Check(t, err)
	var widgets unstructured.Unstructured
	cluster.Check(t, yaml.Unmarshal(definition, &widgets))
	for _, config := range servers {
		config.QPS = -1
		family{T: t, client: dynamic.NewForConfigOrDie(config)}.create(&widgets)
	}
	cluster.Check(t, c.ControllerManager.Restart(t.Context())) // It looks for new resources only twice a minute.

	for name, s := range read[map[string]story](t, "testdata/setup/collection.yaml") {
		for side, config := range servers {
			t.Run(name+"/"+side, func(t *testing.T) {
				t.Parallel()
				family{t, dynamic.NewForConfigOrDie(config), name, map[string]*unstructured.Unstructured{}}.tell(s)
			})
		}
	}
}

// family is one story's objects on one server. Their names begin with the story's.
type family struct {
	*testing.T
	client  dynamic.Interface
	name    string
	objects map[string]*unstructured.Unstructured
}

func (f family) tell(s story) {
	f.create(f.build("here", member{Kind: "Namespace"}))
	f.create(f.build("elsewhere", member{Kind: "Namespace"}))
	for name, m := range s.Objects {
		if f.objects[name] = f.build(name, m); !m.Missing {
			f.objects[name] = f.create(f.objects[name])
		}
	}
	for name, m := range s.Objects { // Owners come second, so that there can be cycles.
		var owners []metav1.OwnerReference
		for i, owner := range append(m.Owners, m.Blocks...) {
			owners = append(owners, referenceTo(f.objects[owner], i >= len(m.Owners)))
		}
		if len(owners) > 0 {
			f.patch(name, "ownerReferences", owners)
		}
	}
	f.catchUp()
	for i, step := range s.Steps {
		for name, policy := range step.Delete {
			err := f.at(f.objects[name]).Delete(f.Context(), f.objects[name].GetName(), metav1.DeleteOptions{PropagationPolicy: &policy})
			testkit.Must(f, err)
		}
		if step.Release != "" {
			f.patch(step.Release, "finalizers", nil)
		}
		check := func() error {
			if diff := cmp.Diff(step.Left, f.left(s)); diff != "" {
				return fmt.Errorf("after step %d (-want +got):\n%s", i+1, diff)
			}
			return nil
		}
		testkit.Eventually(f, check)
		f.catchUp()
		testkit.Must(f, check())
	}
}

// catchUp returns when the collector has deleted new garbage of each kind, and so has seen all that came before.
func (f family) catchUp() {
	for _, kind := range []string{"ConfigMap", "Widget", "ClusterRole"} {
		garbage := f.build("garbage", member{Kind: kind})
		garbage.SetOwnerReferences([]metav1.OwnerReference{referenceTo(f.build("never", member{Kind: "ClusterRole"}), false)})
		f.create(garbage)
		testkit.Until(f, "garbage is collected", func() bool { return f.get(garbage) == nil })
	}
}

// left describes each object that is left: whether it is being deleted, its finalizers then, and its owners.
func (f family) left(s story) map[string]string {
	left := map[string]string{}
	for name, m := range s.Objects {
		if m.Missing {
			continue
		}
		if obj := f.get(f.objects[name]); obj != nil {
			var words []string
			if obj.GetDeletionTimestamp() != nil {
				words = append(append(words, "deleting"), obj.GetFinalizers()...)
			}
			for _, owner := range obj.GetOwnerReferences() {
				words = append(words, "of", strings.TrimPrefix(owner.Name, f.name+"-"))
			}
			left[name] = strings.Join(words, " ")
		}
	}
	return left
}

func (f family) build(name string, m member) *unstructured.Unstructured {
	if m.Kind == "" {
		m.Kind = "ConfigMap"
	}
	obj, kind := &unstructured.Unstructured{}, memberKinds[m.Kind]
	obj.SetGroupVersionKind(schema.FromAPIVersionAndKind(kind.apiVersion, m.Kind))
	obj.SetName(f.name + "-" + name)
	obj.SetUID(types.UID(obj.GetName())) // A create replaces it.
	obj.SetFinalizers(m.Finalizers)
	if m.Elsewhere {
		obj.SetNamespace(f.name + "-elsewhere")
	} else if kind.namespaced {
		obj.SetNamespace(f.name + "-here")
	}
	return obj
}

func referenceTo(owner *unstructured.Unstructured, blocks bool) metav1.OwnerReference {
	return metav1.OwnerReference{APIVersion: owner.GetAPIVersion(), Kind: owner.GetKind(), Name: owner.GetName(), UID: owner.GetUID(), BlockOwnerDeletion: &blocks}
}

func (f family) at(obj *unstructured.Unstructured) dynamic.ResourceInterface {
	resource, _ := meta.UnsafeGuessKindToResource(obj.GroupVersionKind())
	return f.client.Resource(resource).Namespace(obj.GetNamespace())
}

func (f family) create(obj *unstructured.Unstructured) (created *unstructured.Unstructured) {
	testkit.Eventually(f, func() (err error) { // A CRD may not be served yet.
		created, err = f.at(obj).Create(f.Context(), obj, metav1.CreateOptions{})
		return err
	})
	return created
}

// get returns nil if the object is gone.
func (f family) get(obj *unstructured.Unstructured) *unstructured.Unstructured {
	current, err := f.at(obj).Get(f.Context(), obj.GetName(), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	testkit.Must(f, err)
	return current
}

func (f family) patch(name, field string, value any) {
	patch, err := json.Marshal(object{"metadata": object{field: value}})
	testkit.Must(f, err)
	_, err = f.at(f.objects[name]).Patch(f.Context(), f.objects[name].GetName(), types.MergePatchType, patch, metav1.PatchOptions{})
	testkit.Must(f, err)
}
