package workload_test

import (
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/vestibule/vestibule/internal/workload"
)

func TestBadShapes(t *testing.T) {
	good := workload.Shape{Group: "example.com", Resource: "apps", PodSpec: "spec"}
	for want, shapes := range map[string][]workload.Shape{
		"plural, lower-case":            {{Resource: "App", PodSpec: "spec"}},
		"must not include a version":    {{Group: "example.com/v1", Resource: "apps", PodSpec: "spec"}},
		"no wildcard":                   {{Version: "*", Resource: "apps", PodSpec: "spec"}},
		"not both":                      {{Resource: "apps", PodSpec: "spec", PodTemplate: "spec"}},
		"podSpec or claimTemplates":     {{Resource: "apps", Replicas: "spec.replicas"}},
		`"spec.pods[0]" is not a path`:  {{Resource: "apps", PodSpec: "spec.pods[0]"}},
		`"pods" is already declared`:    {{Resource: "pods", PodSpec: "spec"}},
		`"apps.example.com" is already`: {good, good},
	} {
		if _, err := workload.NewSet(shapes...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got error %v, want one with %q", shapes, err, want)
		}
	}
}

func TestRead(t *testing.T) {
	set, err := workload.NewSet(
		workload.Shape{Resource: "apps", PodTemplate: ".spec.template", Replicas: "spec.replicas"},
		workload.Shape{Resource: "apps", Version: "v1beta1", PodSpec: "spec.pod"},
	)
	if err != nil {
		t.Fatal(err)
	}
	spec := map[string]any{
		"replicas": int64(3),
		"template": map[string]any{"spec": map[string]any{"hostname": "new"}},
		"pod":      map[string]any{"hostname": "old"},
	}
	obj := &unstructured.Unstructured{Object: map[string]any{"spec": spec}}
	for _, want := range []struct {
		version, hostname string
		replicas          int32
	}{{"v1", "new", 3}, {"v1beta1", "old", 1}} {
		view, err := set.Read(schema.GroupVersionResource{Version: want.version, Resource: "apps"}, obj)
		if err != nil || view.Pod.Hostname != want.hostname || view.Replicas != want.replicas {
			t.Errorf("got %+v and error %v, want %+v", view, err, want)
		}
	}

	apps := schema.GroupVersionResource{Version: "v1", Resource: "apps"}
	spec["replicas"] = int64(1) << 32
	if _, err := set.Read(apps, obj); !apierrors.IsBadRequest(err) || !strings.Contains(err.Error(), "spec.replicas") {
		t.Errorf("a count that overflows: got error %v, want a 400 that names the field", err)
	}
	if _, err := set.Read(apps, &appsv1.Deployment{}); err == nil || !strings.Contains(err.Error(), "workload.Typed") {
		t.Errorf("a Go type without an accessor: got error %v, want one that names the remedy", err)
	}
}
