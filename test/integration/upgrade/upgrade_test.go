// Package upgrade_test starts the server on the data directories of released ones.
package upgrade_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/sample"
	"github.com/vestibule/vestibule/internal/testkit"
	"github.com/vestibule/vestibule/standalone"
	"github.com/vestibule/vestibule/vestibuletest"
)

type object = *unstructured.Unstructured

func TestUpgrade(t *testing.T) {
	dir, recorded := unpack(t, "testdata/3bbc910.tar.gz")
	keepWaiting(t, dir)
	s := vestibuletest.Start(t, vestibuletest.Config{DataDir: dir, APIs: []standalone.API{sample.API()}, Admission: sample.ConfigureAdmission})
	admin, alice, ivy := newClient(s.Admin()), newClient(s.User("alice")), newClient(s.User("ivy"))

	// each runs a subtest on the config map, the widget and the workload of that name.
	each := func(name, claim string, test func(*testing.T, object)) {
		objects := slices.DeleteFunc(slices.Clone(recorded), func(obj object) bool { return obj.GetName() != name })
		if len(objects) != 3 {
			t.Fatalf("the archive has %d objects named %s, want 3", len(objects), name)
		}
		for _, obj := range objects {
			t.Run(fmt.Sprint(name, " ", obj.GetKind(), " ", claim), func(t *testing.T) { test(t, obj) })
		}
	}

	for _, want := range recorded {
		if name := want.GetName(); name == "failed" || strings.HasPrefix(name, "overdue") {
			continue
		}
		got, err := admin.get(t, want)
		testkit.Must(t, err)
		if diff := lost(t, want, got); diff != "" {
			t.Errorf("%s %s (-recorded +got):\n%s", want.GetKind(), want.GetName(), diff)
		}
		if visible := admin.lists(t, want); visible == initialization.IsPending(want) {
			t.Errorf("%s %s: listed is %t", want.GetKind(), want.GetName(), visible)
		}
	}

	each("overdue-fail", "expires", admin.awaitGone)
	each("failed", "is removed", admin.awaitGone)
	each("overdue-ignore", "is revealed", admin.awaitVisible)
	each("waiting", "is answered", func(t *testing.T, obj object) {
		testkit.Must(t, alice.complete(t, obj, "first.example.com"))
		testkit.Must(t, ivy.complete(t, obj, "second.example.com"))
		admin.awaitVisible(t, obj)
	})
	each("waiting-second", "keeps its subjects", func(t *testing.T, obj object) {
		if err := alice.complete(t, obj, "second.example.com"); !apierrors.IsForbidden(err) {
			t.Errorf("an answer by another user gave %v", err)
		}
		testkit.Must(t, ivy.complete(t, obj, "second.example.com"))
		admin.awaitVisible(t, obj)
	})
	each("waiting-deleted", "is deleted", admin.remove)
	each("live", "is updated", func(t *testing.T, obj object) {
		current, err := admin.get(t, obj)
		testkit.Must(t, err)
		current.SetLabels(map[string]string{"updated": "yes"})
		_, err = in(admin.all, obj).Update(t.Context(), current, metav1.UpdateOptions{})
		testkit.Must(t, err)
	})
	each("revealed", "would be gated again", func(t *testing.T, obj object) {
		again := obj.DeepCopy()
		delete(again.Object, "metadata")
		again.SetName("again")
		again.SetLabels(obj.GetLabels())
		testkit.Eventually(t, func() error { // A quota refuses creates until it has been counted.
			created, err := in(alice.all, obj).Create(t.Context(), again, metav1.CreateOptions{})
			if err == nil && !initialization.IsPending(created) {
				t.Error("the stored configuration gates nothing")
			}
			return err
		})
	})

	t.Run("everything is deleted", func(t *testing.T) {
		for _, namespaces := range []bool{false, true} {
			for _, obj := range recorded {
				if (obj.GetKind() == "Namespace") == namespaces && obj.GetName() != metav1.NamespaceDefault {
					admin.remove(t, obj)
				}
			}
		}
		crd := &unstructured.Unstructured{}
		crd.SetAPIVersion("apiextensions.k8s.io/v1")
		crd.SetKind("CustomResourceDefinition")
		crd.SetName("widgets.example.com")
		admin.remove(t, crd)
	})
}

// lost describes what got lacks of recorded. It may have more, such as defaults, and another status.
func lost(t *testing.T, recorded, got object) string {
	before, err := initialization.Read(recorded)
	testkit.Must(t, err)
	after, err := initialization.Read(got)
	testkit.Must(t, err)
	want := recorded.DeepCopy()
	for _, path := range [][]string{
		{"status"}, {"metadata", "resourceVersion"}, {"metadata", "managedFields"}, {"metadata", "annotations", initialization.Annotation},
	} {
		unstructured.RemoveNestedField(want.Object, path...)
	}
	added := cmp.FilterPath(func(p cmp.Path) bool {
		key, isKey := p.Last().(cmp.MapIndex)
		if !isKey {
			return false
		}
		old, _ := key.Values()
		return !old.IsValid()
	}, cmp.Ignore())
	return cmp.Diff(want.Object, got.Object, added) + cmp.Diff(before, after, cmpopts.IgnoreTypes(time.Time{}))
}
