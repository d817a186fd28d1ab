package catalog

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"k8s.io/apiserver/pkg/admission"
)

func TestNoPluginIgnoresASetting(t *testing.T) {
	for _, plugin := range Plugins() {
		if plugin.OnByDefault {
			continue // not a classic plugin
		}
		registry := admission.NewPlugins()
		plugin.Register(registry, &pflag.FlagSet{})
		_, err := registry.InitPlugin(plugin.Name, strings.NewReader("seconds: 5"), admission.PluginInitializers{})
		if err == nil || !strings.Contains(err.Error(), `unknown field "seconds"`) {
			t.Errorf("%s: got error %v, want one that names the field", plugin.Name, err)
		}
	}
}

func TestReadConfig(t *testing.T) {
	for sections, want := range map[string]string{
		`{name: Known, path: beside.yaml}`:                    "",
		`{name: Unknown, path: absent.yaml}`:                  "",
		`{name: Known, path: absent.yaml}`:                    `section "Known": open `,
		`{name: Known, path: beside.yaml, configuration: {}}`: "set path or configuration, not both",
		`{name: Known}, {name: Known}`:                        "appears twice",
		`{name: workloads}`:                                   "must be named Workloads",
		`{name: Workloads, configuration: {shape: []}}`:       `section Workloads: unknown field "shape"`,
	} {
		folder := t.TempDir()
		for name, text := range map[string]string{
			"beside.yaml":    "",
			"admission.yaml": "apiVersion: apiserver.config.k8s.io/v1\nkind: AdmissionConfiguration\nplugins: [" + sections + "]",
		} {
			if err := os.WriteFile(filepath.Join(folder, name), []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		_, err := ReadConfig(filepath.Join(folder, "admission.yaml"), []string{"Known"})
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got error %v, want %q", sections, err, want)
		}
	}
}
