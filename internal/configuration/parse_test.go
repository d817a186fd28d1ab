package configuration

import (
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/yaml"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/testkit"
)

func TestFixtures(t *testing.T) {
	got, err := newStore(t, Options{Path: "testdata"}).Match(t.Context(), create(workloads, "prod"), objects, true)
	want := []initialization.Step{
		{Name: "scan.example.com", TimeoutSeconds: 120, FailurePolicy: "Ignore", Subjects: []rbacv1.Subject{{Kind: "ServiceAccount", Namespace: "security", Name: "scanner"}}},
		{Name: "sidecar.example.com", TimeoutSeconds: 300, FailurePolicy: "Fail"},
	}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Fatalf("%v\n%s", err, diff)
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	clean := document("c", "a "+onWorkloads)
	asJSON, _ := yaml.YAMLToJSON([]byte(clean))
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	for name, content := range map[string]string{
		"CRLF":             strings.ReplaceAll(clean, "\n", "\r\n"),
		"BOM":              "\ufeff" + clean,
		"UTF-16":           utf16,
		"no final newline": strings.TrimSpace(clean),
		"empty documents":  "# top\n---\n---\n" + clean + "---\n# end\n",
		"JSON":             string(asJSON),
		"JSON with tabs":   strings.ReplaceAll(string(asJSON), ",", ",\n\t"),
	} {
		t.Run(name, func(t *testing.T) { testkit.Must(t, gates(t, storeOf(t, content), "a")()) })
	}
}

func TestBadFiles(t *testing.T) {
	with := func(fields string) string { return document("c", "a "+onWorkloads+", "+fields) }
	rule := func(fields string) string { return document("c", "a rules: [{"+fields+"}]") }
	for want, content := range map[string]string{
		`unknown field "initializers[0].timeout"`:       with("timeout: 5"),
		`unknown field "initializers[0].FailurePolicy"`: with("FailurePolicy: Ignore"),
		`"initializers[0].rules[0].operations"`:         rule(`operations: [CREATE]`),
		"timeoutSeconds of type int32":                  with("timeoutSeconds: 30s"),
		"timeoutSeconds: Invalid value: 0":              with("timeoutSeconds: 0"),
		"timeoutSeconds: Invalid value: 604801":         with("timeoutSeconds: 604801"),
		`failurePolicy: Unsupported value: "ignore"`:    with("failurePolicy: ignore"),
		"subjects[0].namespace: Required":               with("subjects: [{kind: ServiceAccount, name: x}]"),
		"objectSelector.matchExpressions[0].values":     with("objectSelector: {matchExpressions: [{key: a, operator: In}]}"),
		"matchConditions[0].expression: Invalid":        with("failurePolicy: Ignore, matchConditions: [{name: c, expression: 'object.'}]"),
		"must evaluate to bool":                         with("matchConditions: [{name: c, expression: '1 + 1'}]"),
		"matchConditions[1].name: Duplicate":            with("matchConditions: [{name: c, expression: 'true'}, {name: c, expression: 'true'}]"),
		"three or more segments":                        document("c", "Scan "+onWorkloads),
		"name: Too long":                                document("c", strings.Repeat("a", 52)+" "+onWorkloads),
		"rules: Required":                               document("c", "a timeoutSeconds: 1"),
		"apiVersions: Required":                         rule("apiGroups: [apps], resources: [things]"),
		"without a version":                             rule("apiGroups: [apps/v1], apiVersions: [v1], resources: [things]"),
		"lower-case plural":                             rule("apiGroups: [apps], apiVersions: [v1], resources: [Thing]"),
		"subresources cannot be gated":                  rule("apiGroups: [apps], apiVersions: [v1], resources: [things/status]"),
		"initializers: Too many: 101":                   document("c", strings.Split(strings.Repeat("a "+onAll+"\n", 101), "\n")[:101]...),
		"metadata.name: Required":                       document(`""`),
		`document 2: the name "c" is already used`:      document("c") + "---\n" + document("c"),
		`"apiVersion" already set`:                      document("c") + document("d"),
		`kind "ConfigMap"`:                              "apiVersion: v1\nkind: ConfigMap\n",
		"want an object":                                "- a\n",
		"line 2":                                        "a:\n\tb: c\n",
	} {
		_, err := parseFiles([]file{{path: "some.yaml", content: content}})
		if err == nil || !strings.HasPrefix(err.Error(), "some.yaml: ") || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want the file's name and %q", err, want)
		}
	}
}

// FuzzParse checks that a file is either refused by name, or gives entries that are all usable.
func FuzzParse(f *testing.F) {
	for _, name := range []string{"testdata/v1alpha1.yaml", "testdata/original.yaml"} {
		content, err := os.ReadFile(name)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(string(content))
	}
	f.Add(checksDocument("a "+onWorkloads+", fields: [spec.template], "+byWebhook, "b "+onAll+", approvals: 2, "+bySRE))
	f.Fuzz(func(t *testing.T, content string) {
		entries, err := parseFiles([]file{{path: "some.yaml", content: content}})
		if err != nil && !strings.HasPrefix(err.Error(), "some.yaml: ") {
			t.Fatalf("the error does not name the file: %v", err)
		}
		for _, e := range entries {
			if len(e.invalid) > 0 || !namePattern.MatchString(e.step.Name) || len(e.rules) == 0 ||
				e.step.TimeoutSeconds < 1 || e.step.TimeoutSeconds > maxTimeoutSeconds {
				t.Fatalf("accepted %+v", e)
			}
		}
	})
}
