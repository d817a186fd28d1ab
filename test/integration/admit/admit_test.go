package admit

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vestibule/vestibule/admit"
	"github.com/vestibule/vestibule/internal/testkit"
	"github.com/vestibule/vestibule/options"
	"github.com/vestibule/vestibule/test/integration/admit/scenario"
	"github.com/vestibule/vestibule/vestibuletest"
)

func TestInProcess(t *testing.T) {
	t.Parallel()
	server := vestibuletest.Start(t, vestibuletest.Config{CRDs: gadgetCRD(t), Admission: func(o *options.AdmissionOptions) {
		admitters := scenario.Admitters()
		for _, name := range slices.Sorted(maps.Keys(admitters)) {
			o.Register(name, admit.Plugin(admitters[name]))
		}
	}})
	scenario.Run(t, server.Admin())
}

func TestAsWebhooks(t *testing.T) {
	t.Parallel()
	scenario.RunAsWebhooks(t, vestibuletest.Start(t, vestibuletest.Config{CRDs: gadgetCRD(t)}).Admin())
}

func TestOnePhaseOrNone(t *testing.T) {
	t.Parallel()
	for _, subset := range scenario.Subsets() {
		t.Run(subset.Name, func(t *testing.T) {
			server := vestibuletest.Start(t, vestibuletest.Config{CRDs: gadgetCRD(t), Admission: func(o *options.AdmissionOptions) {
				o.Register("Subset", admit.Plugin(slices.Collect(maps.Values(subset.Admitters))...))
			}})
			testkit.Must(t, subset.Check(t, server.Admin()))
		})
	}
}

func TestConfigurationSection(t *testing.T) {
	t.Parallel()
	type config struct {
		Team string `json:"team"`
	}
	serverWith := func(section string) vestibuletest.Config {
		return vestibuletest.Config{
			Args: []string{"--admission-control-config-file=" + writeFile(t, "apiVersion: apiserver.config.k8s.io/v1\nkind: AdmissionConfiguration\nplugins:\n- name: Team\n  "+section)},
			Admission: func(o *options.AdmissionOptions) {
				o.Register("Team", admit.ConfiguredPlugin(func(c config) ([]admit.Admitter, error) {
					if c.Team == "" {
						return nil, errors.New("team is required")
					}
					return []admit.Admitter{admit.Mutate(configMaps, func(_ context.Context, _ *admit.Request, obj, _ *corev1.ConfigMap) error {
						obj.Data = map[string]string{"team": c.Team}
						return nil
					})}, nil
				}))
			},
		}
	}

	server := vestibuletest.Start(t, serverWith("path: "+writeFile(t, "\ufeff# ours\r\nteam: blue\r\n")))
	created, err := configMapClient(server.Admin()).Create(t.Context(), configMap("c", nil), metav1.CreateOptions{})
	testkit.Must(t, err)
	testkit.Equal(t, "data", map[string]string{"team": "blue"}, created.Data)

	for section, want := range map[string]string{"configuration: {taem: blue}": `unknown field "taem"`, "configuration: {}": "team is required"} {
		server, err := vestibuletest.New(serverWith(section))
		if err == nil {
			testkit.Must(t, server.Stop())
		}
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), `"Team"`) {
			t.Errorf("%s: got %v, want an error that names the plugin and says %s", section, err, want)
		}
	}
}
