package options

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/vestibule/vestibule/internal/catalog"
	"github.com/vestibule/vestibule/plugin/workload"
)

func TestCatalogOrder(t *testing.T) {
	// The gate has its own tests.
	withoutGate := func(names []string) []string {
		return slices.DeleteFunc(names, func(name string) bool { return name == "Initializers" })
	}
	o := NewAdmissionOptions()
	o.EnablePlugins, o.DisablePlugins = []string{"LimitPodHardAntiAffinity"}, []string{"GenericAdmissionWebhook"}
	if errs := o.Validate(); len(errs) > 0 {
		t.Fatal(errs)
	}
	all := strings.Fields(`NamespaceAutoProvision NamespaceLifecycle NamespaceExists SecurityContextDeny LimitPodHardAntiAffinityTopology
		InitialResources PodPreset LimitRanger NodeRestriction AlwaysPullImages DefaultTolerationSeconds PodTolerationRestriction
		DenyEscalatingExec PersistentVolumeLabel DefaultStorageClass OwnerReferencesPermissionEnforcement
		MutatingAdmissionPolicy MutatingAdmissionWebhook ValidatingAdmissionPolicy ValidatingAdmissionWebhook ResourceQuota`)
	if diff := cmp.Diff(all, withoutGate(o.order())); diff != "" {
		t.Errorf("order (-want +got):\n%s", diff)
	}
	on := strings.Fields(`NamespaceLifecycle LimitPodHardAntiAffinityTopology MutatingAdmissionPolicy MutatingAdmissionWebhook ValidatingAdmissionPolicy`)
	if diff := cmp.Diff(on, withoutGate(o.enabledPlugins())); diff != "" {
		t.Errorf("enabled, by former names (-want +got):\n%s", diff)
	}
}

func TestBadAdmissionConfiguration(t *testing.T) {
	shapes := func(shape string) string { return `[{name: Workloads, configuration: {shapes: [` + shape + `]}}]` }
	for plugins, want := range map[string]string{
		shapes(`{resource: jobs, template: spec}`):    `unknown field "shapes[0].template"`,
		shapes(`{resource: jobs, podSpec: "spec.*"}`): `workload "jobs": podSpec`,
		shapes(`{resource: apps, podSpec: spec}`):     `"apps" is already declared`,
		`[{name: workloads}]`:                         "must be named Workloads",
		`[{name: LimitRanger}, {name: LimitRanger}]`:  `"LimitRanger" appears twice`,
		"[]\r\n---\r\nplugins: []":                    "found 2 documents",
	} {
		o := NewAdmissionOptions()
		o.DeclareWorkloads(workload.Shape{Resource: "apps", PodSpec: "spec"})
		o.ConfigFile = filepath.Join(t.TempDir(), "admission.yaml")
		text := "apiVersion: apiserver.config.k8s.io/v1\r\nkind: AdmissionConfiguration\r\nplugins: " + plugins
		if err := os.WriteFile(o.ConfigFile, []byte("# A comment\r\n"+text), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := catalog.ReadConfig(o.ConfigFile, o.Plugins.Registered(), o.shapes...); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), o.ConfigFile) {
			t.Errorf("%s: got error %v, want one with the file's name and %q", plugins, err, want)
		}
	}
}
