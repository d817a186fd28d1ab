package options

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	genericoptions "k8s.io/apiserver/pkg/server/options"

	"github.com/vestibule/vestibule/apis/v1alpha1"
	"github.com/vestibule/vestibule/initialization/runner"
)

func TestAssignedOrderMovesNoOtherPlugin(t *testing.T) {
	want := slices.Insert(NewAdmissionOptions().order(), 0, "Mine")
	o := NewAdmissionOptions()
	o.Plugins.Register("Mine", idle)
	o.RecommendedPluginOrder = slices.Insert(genericoptions.NewAdmissionOptions().RecommendedPluginOrder, 0, "Mine")
	if errs := o.Validate(); len(errs) > 0 {
		t.Fatal(errs)
	}
	want[0], want[1] = want[1], want[0] // NamespaceAutoProvision stays first.
	if diff := cmp.Diff(want, o.order()); diff != "" {
		t.Errorf("order (-want +got):\n%s", diff)
	}
}

func TestDefaultsCanBeEdited(t *testing.T) {
	o := NewAdmissionOptions()
	o.DefaultOffPlugins.Delete("LimitRanger")
	o.DefaultOffPlugins = o.DefaultOffPlugins.Union(sets.New("NamespaceLifecycle"))
	if errs := o.Validate(); len(errs) > 0 {
		t.Fatal(errs)
	}
	if first := o.enabledPlugins()[0]; first != "LimitRanger" {
		t.Errorf("the first plugin is %s, want LimitRanger", first)
	}
}

func TestNothingIsDroppedInSilence(t *testing.T) {
	for name, test := range map[string]struct {
		setUp func(*AdmissionOptions)
		args  string
		want  []string
	}{
		"options copied over ours": {
			setUp: func(o *AdmissionOptions) {
				o.Register("Z", idle)
				o.AdmissionOptions = *genericoptions.NewAdmissionOptions()
			},
			want: []string{"Plugins was replaced", `"Initializers"`, `"Z"`},
		},
		"DefaultOffPlugins assigned": {
			setUp: func(o *AdmissionOptions) { o.DefaultOffPlugins = sets.New("NamespaceLifecycle") },
			want:  []string{"DefaultOffPlugins was replaced", `"SecurityContextDeny"`},
		},
		"RequiredPlugins assigned over an imposed initializer": {
			func(o *AdmissionOptions) {
				o.ImposeInitializer(runner.New("a.example.com", corev1.SchemeGroupVersion.WithResource("configmaps"),
					func(context.Context, *runner.Request, *corev1.ConfigMap) error { return nil }), v1alpha1.Initializer{})
				o.RequiredPlugins = sets.New("NamespaceLifecycle")
			},
			"--disable-admission-plugins=Initializers", []string{`"Initializers"`, "requires"},
		},
		"the gate ordered before a mutator": {
			setUp: func(o *AdmissionOptions) {
				o.RecommendedPluginOrder = []string{"Initializers", "MutatingAdmissionWebhook"}
			},
			want: []string{`"Initializers" cannot run after "MutatingAdmissionWebhook"`},
		},
		"an order against a plugin's place": {
			setUp: func(o *AdmissionOptions) {
				o.Register("Z", idle, Before("NamespaceLifecycle"))
				o.RecommendedPluginOrder = []string{"NamespaceLifecycle", "Z"}
			},
			want: []string{`"Z" cannot run before "NamespaceLifecycle"`},
		},
		"a place after quota": {
			func(o *AdmissionOptions) { o.Register("Z", idle, After("ResourceQuota")) },
			"--enable-admission-plugins=ResourceQuota", []string{`"Z" cannot run after "ResourceQuota"`},
		},
	} {
		err := errors.Join(withFlags(t, test.setUp, test.args).Validate()...)
		if err == nil || slices.ContainsFunc(test.want, func(part string) bool { return !strings.Contains(err.Error(), part) }) {
			t.Errorf("%s: got %v, want an error with %q", name, err, test.want)
		}
	}
}
