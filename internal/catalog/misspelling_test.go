package catalog

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAMisspeltSectionStopsStartUp(t *testing.T) {
	plugins := []string{"ResourceQuota", "LimitRanger", "PodPreset", "MutatingAdmissionWebhook", "LimitPodHardAntiAffinityTopology", "TeamA", "Tag"}
	for sections, want := range map[string]string{
		`{name: ResourceQuotas}`:                   `section "ResourceQuotas" must be named ResourceQuota`,
		`{name: resource-quota}`:                   "must be named ResourceQuota",
		`{name: "ResourceQuota "}`:                 "must be named ResourceQuota",
		`{name: ResourceQouta}`:                    "must be named ResourceQuota",
		`{name: ResourceQuotaConfiguration}`:       "must be named ResourceQuota",
		`{name: LimitRange}`:                       "must be named LimitRanger",
		`{name: Workload}`:                         "must be named Workloads",
		`{name: LimitPodHardAntiAffinity}`:         "must be named LimitPodHardAntiAffinityTopology",
		`{name: tag}`:                              "must be named Tag",
		`{configuration: {}}`:                      "has no name",
		`{name: ResourceQuota, configurashun: {}}`: "configurashun",
		`{name: ResourceQuota, Configuration: {}}`: "Configuration",

		// These belong to another server that shares the file.
		`{name: PodSecurity}`:                "",
		`{name: ValidatingAdmissionWebhook}`: "",
		`{name: GenericAdmissionWebhook}`:    "",
		`{name: Tax}`:                        "",
		`{name: TeamB}, {name: TeamA}`:       "",
	} {
		file := filepath.Join(t.TempDir(), "admission.yaml")
		if err := os.WriteFile(file, []byte("apiVersion: apiserver.config.k8s.io/v1\nkind: AdmissionConfiguration\nplugins: ["+sections+"]"), 0o600); err != nil {
			t.Fatal(err)
		}
		_, err := ReadConfig(file, plugins)
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got error %v, want %q", sections, err, want)
		}
	}
}
