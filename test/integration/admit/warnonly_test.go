package admit

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/component-base/metrics/legacyregistry"
	"k8s.io/component-base/metrics/testutil"

	"github.com/vestibule/vestibule/admit"
	"github.com/vestibule/vestibule/internal/testkit"
	"github.com/vestibule/vestibule/options"
	"github.com/vestibule/vestibule/vestibuletest"
)

// onTrial fills in an owner and demands one, and dislikes objects with certain keys.
var onTrial = admit.Plugin(
	admit.Mutate(configMaps, func(_ context.Context, _ *admit.Request, obj, _ *corev1.ConfigMap) error {
		if obj.Data["owner"] == "" {
			obj.Data = map[string]string{"owner": "a-private-value"}
		}
		return nil
	}),
	admit.Validate(configMaps, func(_ context.Context, req *admit.Request, obj, _ *corev1.ConfigMap) error {
		switch {
		case obj.Data["owner"] == "":
			return errors.New("no owner")
		case obj.Data["refuse"] != "":
			return errors.New(obj.Data["refuse"])
		case obj.Data["panic"] != "":
			panic("oops")
		case !req.DryRun:
			return errors.New("side effects were allowed")
		}
		return nil
	}),
)

func TestWarnOnly(t *testing.T) {
	t.Parallel()
	auditLog := filepath.Join(t.TempDir(), "audit.log")
	server := vestibuletest.Start(t, vestibuletest.Config{
		Admission: func(o *options.AdmissionOptions) { o.Register("OnTrial", onTrial, options.OffByDefault()) },
		Args: []string{
			"--warn-admission-plugins=OnTrial", "--audit-log-path=" + auditLog,
			"--audit-policy-file=" + writeFile(t, "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{level: Metadata, verbs: [create]}]"),
		},
	})
	changed, refused := findings(t, "changed"), findings(t, "refused")
	tests := []struct {
		name    string
		data    map[string]string
		warning string
	}{
		{"fine", map[string]string{"owner": "me"}, ""},
		{"changed", nil, "changed this request: data.owner"},
		{"refused", map[string]string{"owner": "me", "refuse": "no\x1b[2J\nway"}, `refused this request: configmaps "refused" is forbidden: OnTrial: no [2J way`},
		{"panics", map[string]string{"owner": "me", "panic": "yes"}, "refused this request: OnTrial: Internal error occurred: the handler panicked; its log has the details"},
	}
	for _, test := range tests {
		var warnings strings.Builder
		config := server.Admin()
		config.WarningHandler = rest.NewWarningWriter(&warnings, rest.WarningWriterOptions{})
		created, err := configMapClient(config).Create(t.Context(), configMap(test.name, test.data), metav1.CreateOptions{})
		testkit.Must(t, err)
		testkit.Equal(t, test.name+": data", test.data, created.Data)
		if test.warning != "" {
			test.warning = "Warning: OnTrial (warn only) would have " + test.warning + "\n"
		}
		testkit.Equal(t, test.name+": warnings", test.warning, warnings.String())
	}

	testkit.Equal(t, "changes counted", changed+1, findings(t, "changed"))
	testkit.Equal(t, "refusals counted", refused+2, findings(t, "refused"))
	t.Run("audit annotations", func(t *testing.T) {
		var log []byte
		if err := wait.PollUntilContextTimeout(t.Context(), 50*time.Millisecond, time.Minute, true, func(context.Context) (_ bool, err error) {
			log, err = os.ReadFile(auditLog)
			return strings.Contains(string(log), `"would-have-changed.vestibule.dev/OnTrial":"data.owner"`) &&
				strings.Contains(string(log), `"would-have-refused.vestibule.dev/OnTrial":"configmaps \"refused\" is forbidden`), err
		}); err != nil {
			t.Errorf("%v: the annotations are not in\n%s", err, log)
		}
		if strings.Contains(string(log), "a-private-value") {
			t.Error("the audit log has a field's value")
		}
	})
}

func findings(t *testing.T, outcome string) float64 {
	byPlugin, err := testutil.GetCounterValuesFromGatherer(legacyregistry.DefaultGatherer, "vestibule_warn_only_findings_total", map[string]string{"outcome": outcome}, "plugin")
	testkit.Must(t, err)
	return byPlugin["OnTrial"]
}

func TestWhatCannotBeWarnOnly(t *testing.T) {
	for name, want := range map[string]string{
		"Initializers":               "cannot run without effect",
		"ResourceQuota":              "cannot count usage",
		"ValidatingAdmissionWebhook": "runs every policy or webhook",
		"Required":                   "this server requires",
		"Disabled":                   "--disable-admission-plugins names too",
		"Misspelt":                   "is unknown; the plugins are ",
	} {
		server, err := vestibuletest.New(vestibuletest.Config{
			Admission: func(o *options.AdmissionOptions) {
				o.Register("Disabled", onTrial)
				o.Register("Required", onTrial)
				o.RequiredPlugins.Insert("Required")
			},
			Args: []string{"--disable-admission-plugins=Disabled", "--warn-admission-plugins= " + name + ","},
		})
		if err == nil {
			testkit.Must(t, server.Stop())
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", name, err, want)
		}
	}
}
