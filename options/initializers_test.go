package options

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/vestibule/vestibule/apis/v1alpha1"
	"github.com/vestibule/vestibule/initialization/runner"
)

func idleInitializer(name, resource string) *runner.Initializer {
	return runner.New(name, schema.GroupVersionResource{Version: "v1", Resource: resource},
		func(context.Context, *runner.Request, *corev1.ConfigMap) error { return nil })
}

func TestImposeInitializerFillsInThePolicy(t *testing.T) {
	o := NewAdmissionOptions()
	o.AddInitializer(idleInitializer("added.example.com", "configmaps"))
	o.ImposeInitializer(idleInitializer("imposed.example.com", "configmaps"), v1alpha1.Initializer{TimeoutSeconds: new(int32(7))})
	want := []v1alpha1.Initializer{{
		Name:           "imposed.example.com",
		Rules:          []admissionregistrationv1.Rule{{APIGroups: []string{""}, APIVersions: []string{"*"}, Resources: []string{"configmaps"}}},
		TimeoutSeconds: new(int32(7)),
	}}
	if diff := cmp.Diff(want, o.compiledIn.policies); diff != "" {
		t.Errorf("imposed (-want +got):\n%s", diff)
	}
	if errs := o.Validate(); len(errs) > 0 {
		t.Errorf("Validate: %v", errs)
	}
}

func TestMistakesWithInitializersAreReported(t *testing.T) {
	a := idleInitializer("a.example.com", "configmaps")
	for want, mistake := range map[string]func(*AdmissionOptions){
		"three or more segments": func(o *AdmissionOptions) { o.AddInitializer(nil) },
		"given twice": func(o *AdmissionOptions) {
			o.AddInitializer(a)
			o.ImposeInitializer(a, v1alpha1.Initializer{})
		},
		`its policy has the name "b.example.com"`: func(o *AdmissionOptions) {
			o.ImposeInitializer(a, v1alpha1.Initializer{Name: "b.example.com"})
		},
		"it serves only configmaps": func(o *AdmissionOptions) {
			o.ImposeInitializer(a, v1alpha1.Initializer{Rules: []admissionregistrationv1.Rule{{APIGroups: []string{""}, Resources: []string{"*"}}}})
		},
		"Initializers": func(o *AdmissionOptions) {
			o.ImposeInitializer(a, v1alpha1.Initializer{})
			o.DisablePlugins = []string{"Initializers"}
		},
	} {
		o := NewAdmissionOptions()
		mistake(o)
		if err := errors.Join(o.Validate()...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
