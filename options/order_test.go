package options

import (
	"errors"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/pflag"
	"k8s.io/apiserver/pkg/admission"
	genericoptions "k8s.io/apiserver/pkg/server/options"
)

func idle(io.Reader) (admission.Interface, error) { return admission.NewHandler(), nil }

func withFlags(t *testing.T, setUp func(*AdmissionOptions), args string) *AdmissionOptions {
	t.Helper()
	o := NewAdmissionOptions()
	if setUp != nil {
		setUp(o)
	}
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	o.AddFlags(flags)
	if err := flags.Parse(strings.Split(args, ";")); err != nil {
		t.Fatal(err)
	}
	return o
}

// The reveal check and the host's informers name upstream's plugins. A new one needs a place in both.
func TestUpstreamsPluginsAreKnown(t *testing.T) {
	want := []string{"NamespaceLifecycle", "MutatingAdmissionPolicy", "MutatingAdmissionWebhook", "ValidatingAdmissionPolicy", "ValidatingAdmissionWebhook"}
	if diff := cmp.Diff(want, genericoptions.NewAdmissionOptions().RecommendedPluginOrder); diff != "" {
		t.Errorf("upstream's plugins (-want +got):\n%s", diff)
	}
}

func TestOrder(t *testing.T) {
	const first, mutators, validators = "NamespaceLifecycle ", "MutatingAdmissionPolicy MutatingAdmissionWebhook ", "ValidatingAdmissionPolicy ValidatingAdmissionWebhook"
	for name, test := range map[string]struct {
		setUp      func(*AdmissionOptions)
		args, want string
	}{
		"the default": {want: first + mutators + "Initializers " + validators},
		"as registered, and not as enabled": {
			func(o *AdmissionOptions) {
				o.Register("Z", idle, OffByDefault())
				o.Register("A", idle, OffByDefault())
			},
			"--enable-admission-plugins=ResourceQuota, A,Z,", first + "Z A " + mutators + "Initializers " + validators + " ResourceQuota",
		},
		"off by default": {setUp: func(o *AdmissionOptions) { o.Register("Z", idle, OffByDefault()) }, want: first + mutators + "Initializers " + validators},
		"placed": {
			setUp: func(o *AdmissionOptions) {
				o.Register("A", idle, Before("NamespaceLifecycle"))
				o.Register("B", idle, After("A"))
			},
			want: "A B " + first + mutators + "Initializers " + validators,
		},
		"only in the registry": {setUp: func(o *AdmissionOptions) { o.Plugins.Register("Z", idle) }, want: first + "Z " + mutators + "Initializers " + validators},
		"required":             {setUp: func(o *AdmissionOptions) { o.RequiredPlugins.Insert("ResourceQuota") }, want: first + mutators + "Initializers " + validators + " ResourceQuota"},
		"disabled":             {args: "--disable-admission-plugins=Initializers", want: first + mutators + validators},
	} {
		t.Run(name, func(t *testing.T) {
			o := withFlags(t, test.setUp, test.args)
			if errs := o.Validate(); len(errs) > 0 {
				t.Fatal(errs)
			}
			if diff := cmp.Diff(strings.Fields(test.want), o.enabledPlugins()); diff != "" {
				t.Errorf("the chain (-want +got):\n%s", diff)
			}
		})
	}
}

func TestMistakesStopStartUp(t *testing.T) {
	for _, test := range []struct {
		setUp func(*AdmissionOptions)
		args  string
		want  []string
	}{
		{nil, "--enable-admission-plugins=Initialisers", []string{`"Initialisers"`, "Initializers, "}},
		{nil, "--disable-admission-plugins=Nope", []string{"--disable-admission-plugins", `"Nope"`}},
		{nil, "--enable-admission-plugins=PodPreset;--disable-admission-plugins=PodPreset", []string{`"PodPreset"`, "both"}},
		{func(o *AdmissionOptions) { o.RequiredPlugins.Insert("Initializers") }, "--disable-admission-plugins=Initializers", []string{"requires"}},
		{func(o *AdmissionOptions) { o.RequiredPlugins.Insert("Nope") }, "", []string{"RequiredPlugins", `"Nope"`}},
		{func(o *AdmissionOptions) { o.Register("Initializers", idle) }, "", []string{"twice"}},
		{func(o *AdmissionOptions) { o.Register("Z", nil) }, "", []string{"factory"}},
		{func(o *AdmissionOptions) { o.Register("Z", idle, After("Nope")) }, "", []string{`next to "Nope"`}},
		{nil, "--initializer-wait=0", []string{"--initializer-wait"}},
		{nil, "--max-held-creates=0", []string{"--max-held-creates"}},
		{nil, "--pending-get-status=404", []string{"202 or 425"}},
		{nil, "--host-request-timeout=-1s", []string{"--host-request-timeout"}},
	} {
		err := errors.Join(withFlags(t, test.setUp, test.args).Validate()...)
		if err == nil || slices.ContainsFunc(test.want, func(part string) bool { return !strings.Contains(err.Error(), part) }) {
			t.Errorf("%s: got %v, want an error with %q", test.args, err, test.want)
		}
	}
}
