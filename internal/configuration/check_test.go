package configuration

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	"k8s.io/apimachinery/pkg/runtime/schema"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/yaml"

	"github.com/vestibule/vestibule/apis/v1alpha1"
	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/hostapi/hosttest"
	"github.com/vestibule/vestibule/internal/testkit"
)

const (
	bySRE     = "subjects: [{kind: Group, name: sre}]"
	byWebhook = "webhook: {url: 'https://127.0.0.1:9443/scan'}"
)

// checks writes the field of that name, as initializers does its own.
func checks(items ...string) string {
	return strings.Replace(initializers(items...), "initializers:", "checks:", 1)
}

func checksDocument(items ...string) string {
	return strings.Replace(document("c", items...), "initializers:", "checks:", 1)
}

// served has each version of every resource, with its fields.
type served map[string][]string

func (s served) Has(_ schema.GroupResource, version string, path []string) bool {
	fields, ok := s[version]
	return ok && (len(path) == 0 || slices.Contains(fields, strings.Join(path, ".")))
}

var twoVersions = served{"v1": {"spec.template", "spec.replicas"}, "v2": {"spec.pod"}}

func checksOf(t *testing.T, s *Store) []Check {
	t.Helper()
	s.Schemas = twoVersions
	found, err := s.Checks(t.Context(), workloads.GroupResource(), true)
	testkit.Must(t, err)
	return found
}

func authority(t *testing.T) string {
	certificate, _, err := cert.GenerateSelfSignedCertKey("localhost", nil, nil)
	testkit.Must(t, err)
	return base64.StdEncoding.EncodeToString(certificate)
}

// schemaOfTheAPI returns what the CustomResourceDefinition says of an object.
func schemaOfTheAPI(t *testing.T) func(object map[string]any) error {
	text, err := os.ReadFile("../../apis/crds/initializerconfigurations.yaml")
	testkit.Must(t, err)
	var definition apiextensionsv1.CustomResourceDefinition
	testkit.Must(t, yaml.Unmarshal(text, &definition))
	var props apiextensions.JSONSchemaProps
	testkit.Must(t, apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(definition.Spec.Versions[0].Schema.OpenAPIV3Schema, &props, nil))
	plain, _, err := validation.NewSchemaValidator(&props)
	testkit.Must(t, err)
	structural, err := structuralschema.NewStructural(&props)
	testkit.Must(t, err)
	rules := cel.NewValidator(structural, true, celconfig.PerCallLimit)
	return func(object map[string]any) error {
		errs, _ := rules.Validate(t.Context(), nil, structural, object, nil, celconfig.RuntimeCELCostBudget)
		return append(errs, validation.ValidateCustomResource(nil, object, plain)...).ToAggregate()
	}
}

func TestFilesAndTheAPIAgreeOnChecks(t *testing.T) {
	check := func(fields string) string { return checksDocument("a " + onWorkloads + ", " + fields) }
	webhook := func(fields string) string { return check("webhook: {" + fields + "}") }
	times := func(n int, item string) string { return "[" + strings.Repeat(item+", ", n) + "]" }
	many := func(n int) string { return checksDocument(slices.Repeat([]string{"a " + onAll}, n)...) }
	const users = "subjects: [{kind: User, name: bob}, {kind: User, name: carol}]"
	schemaSays := schemaOfTheAPI(t)
	for name, c := range map[string]struct {
		content, refusal string
		// beyondSchema is set if only admission can refuse it in the API.
		beyondSchema bool
	}{
		"subjects":                 {content: check(users + ", approvals: 2, fields: [spec.template, data]")},
		"a URL":                    {content: webhook("url: 'https://127.0.0.1/scan', caBundle: " + authority(t))},
		"a service":                {content: webhook("service: {namespace: a, name: b, path: /scan, port: 65535}")},
		"compiled in":              {content: check("timeoutSeconds: 604800")},
		"a webhook, no subjects":   {content: check(byWebhook + ", subjects: []")},
		"an initializer's webhook": {content: document("c", "a "+onAll+", "+byWebhook)},
		"a name in both lists":     {content: document("c", "a "+onAll) + checks("a "+onAll)},
		"at every limit":           {content: check("approvals: 16, subjects: " + times(16, "{kind: User, name: NAME}") + ", fields: " + times(64, strings.Repeat("f", 256)))},
		"100 checks":               {content: many(100)},

		"101 checks":              {many(101), "checks: Too many", false},
		"17 subjects":             {check("subjects: " + times(17, "{kind: Group, name: sre}")), "checks[0].subjects: Too many", false},
		"65 fields":               {check("fields: " + times(65, "spec")), "checks[0].fields: Too many", false},
		"a long field":            {check("fields: [" + strings.Repeat("f", 257) + "]"), "fields[0]: Too long", false},
		"an index":                {check("fields: ['spec.containers[0]']"), "a list is guarded whole", false},
		"a leading dot":           {check("fields: [.spec]"), "fields[0]", false},
		"a wildcard field":        {check("fields: ['spec.*']"), "fields[0]", false},
		"an empty field":          {check("fields: ['']"), "fields[0]", false},
		"no approvals":            {check(bySRE + ", approvals: 0"), "checks[0].approvals", false},
		"17 approvals":            {check(bySRE + ", approvals: 17"), "checks[0].approvals", false},
		"approvals of a webhook":  {check(byWebhook + ", approvals: 1"), "approvals needs subjects", false},
		"two answerers":           {check(byWebhook + ", " + bySRE), "either a webhook or subjects", false},
		"no time":                 {check("timeoutSeconds: 0"), "checks[0].timeoutSeconds", false},
		"a short name":            {strings.Replace(check(bySRE), "a.example.com", "scan", 1), "checks[0].name", false},
		"no rules":                {checksDocument("a " + bySRE), "checks[0].rules", false},
		"no address":              {webhook(""), "either url or service", false},
		"two addresses":           {webhook("url: 'https://127.0.0.1', service: {namespace: a, name: b}"), "either url or service", false},
		"plain HTTP":              {webhook("url: 'http://127.0.0.1'"), "webhook.url", false},
		"an initializer's HTTP":   {document("c", "a "+onAll+", webhook: {url: 'http://127.0.0.1'}"), "initializers[0].webhook.url", false},
		"a service without name":  {webhook("service: {namespace: a}"), "webhook.service.name", false},
		"port 0":                  {webhook("service: {namespace: a, name: b, port: 0}"), "webhook.service.port", false},
		"a password":              {webhook("url: 'https://a:b@127.0.0.1'"), "webhook.url", true},
		"no certificate":          {webhook("url: 'https://127.0.0.1', caBundle: YQ=="), "webhook.caBundle", true},
		"the server's name":       {strings.Replace(check(bySRE), "a.example.com", initialization.ChecksStep, 1), "server's own", true},
		"fields of any version":   {checksDocument("a fields: [spec], " + onAll), "must name the version", true},
		"more approvals than all": {check(users + ", approvals: 3"), "could never pass", true},
		"one user twice":          {check("subjects: " + times(2, "{kind: User, name: bob}") + ", approvals: 2"), "could never pass", true},
		"a broken condition":      {check("matchConditions: [{name: c, expression: 'object.'}]"), "checks[0].matchConditions[0].expression", true},
	} {
		t.Run(name, func(t *testing.T) {
			for i := 0; strings.Contains(c.content, "NAME"); i++ {
				c.content = strings.Replace(c.content, "NAME", fmt.Sprint("user", i), 1)
			}
			_, inFile := parseFiles([]file{{path: "some.yaml", content: c.content}})
			object := parseObject(t, c.content)
			inAPI := schemaSays(object.Object)
			testkit.Equal(t, fmt.Sprint("whether the schema refuses it: ", inAPI), c.refusal != "" && !c.beyondSchema, inAPI != nil)
			if inAPI == nil {
				inAPI = faults(newAdmitted().take(decode(object))).ToAggregate()
			}
			testkit.Equal(t, fmt.Sprint("whether the API refuses it: ", inAPI), c.refusal != "", inAPI != nil)
			if (inFile != nil) != (c.refusal != "") || inFile != nil && !strings.Contains(inFile.Error(), c.refusal) {
				t.Errorf("the file got %v, want %q", inFile, c.refusal)
			}
		})
	}
}

func TestFileWithOnlyChecks(t *testing.T) {
	s := storeOf(t, checksDocument("a "+onWorkloads+", "+bySRE, "b "+onWorkloads+", "+byWebhook))
	testkit.Must(t, gates(t, s, "")())
	testkit.Equal(t, "whether workloads and jobs may be checked", []bool{true, false}, []bool{s.MayCheck(workloads.GroupResource()), s.MayCheck(schema.GroupResource{Resource: "jobs"})})
	var got []string
	for _, c := range checksOf(t, s) {
		u := c.Unopened
		got = append(got, fmt.Sprintf("%s %ds %s, %d approvals, webhook %t", u.Name, u.TimeoutSeconds, u.FailurePolicy, u.Approvals, u.Webhook != ""))
		testkit.Equal(t, "whether the step has the address", false, strings.Contains(u.Webhook, "127.0.0.1"))
	}
	testkit.Equal(t, "the checks", []string{"a.example.com 300s Fail, 1 approvals, webhook false", "b.example.com 300s Fail, 0 approvals, webhook true"}, got)

	testkit.Equal(t, "the checks of an empty list", 0, len(checksOf(t, storeOf(t, strings.Replace(noSteps, "initializers", "checks", 1)))))
	if _, err := parseFiles([]file{{path: "some.yaml", content: checksDocument()}}); err == nil || !strings.Contains(err.Error(), "ends before a list") {
		t.Errorf("a file that is cut before its first check got %v", err)
	}
}

func TestVersionAndFieldsOfACheck(t *testing.T) {
	for _, c := range []struct{ versions, fields, want string }{
		{"v1", "spec.template, spec.replicas", `"v1" [[spec template] [spec replicas]]`},
		{"v2, v1", "spec.pod", `"v2" [[spec pod]]`},
		{"'*', v9, v1", "spec.template", `"v1" [[spec template]]`},
		{"v2", "spec.template", `"v2" []`},
		{"v1", "spec.template, spec.replica", `"v1" []`},
		{"v9", "spec.template", `"" []`},
		{"'*'", "", `"" []`},
	} {
		found := checksOf(t, storeOf(t, checksDocument(fmt.Sprintf("a rules: [{apiGroups: ['*'], apiVersions: [%s], resources: [workloads]}], fields: [%s]", c.versions, c.fields))))
		testkit.Equal(t, c.fields+" in "+c.versions, c.want, fmt.Sprintf("%q %v", found[0].Version, found[0].Fields))
	}
}

func TestPassIsForADefinition(t *testing.T) {
	definition := func(fields string) string {
		return checksOf(t, storeOf(t, checksDocument("a "+onWorkloads+", "+fields)))[0].Definition
	}
	seen := map[string]string{}
	for _, fields := range []string{
		bySRE, bySRE + ", approvals: 2", bySRE + ", fields: [spec.template]", bySRE + ", failurePolicy: Ignore", bySRE + ", objectSelector: {matchLabels: {a: b}}",
		"subjects: [{kind: User, name: sre}]", byWebhook, "webhook: {url: 'https://127.0.0.1:9443/other'}", "webhook: {service: {namespace: a, name: b}}",
	} {
		digest := definition(fields)
		testkit.Equal(t, "what has the same definition as "+fields, "", seen[digest])
		seen[digest] = fields
	}
	testkit.Equal(t, "the definition with a new authority", byWebhook, seen[definition(strings.Replace(byWebhook, "}", ", caBundle: "+authority(t)+"}", 1))])
}

func TestWebhookOfAStep(t *testing.T) {
	at := func(path string) string {
		return "a " + onWorkloads + ", webhook: {url: 'https://127.0.0.1/" + path + "'}"
	}
	s := storeOf(t, document("c", at("initializer"))+checks(at("first"), at("second"), "b "+onWorkloads+", "+bySRE))
	found := checksOf(t, s)
	for _, c := range []struct {
		step    initialization.Step
		isCheck bool
		want    string
	}{
		{found[0].Unopened.Step, true, "first"},
		{found[1].Unopened.Step, true, "second"},
		{initialization.Step{Name: "a.example.com", Webhook: "one that has moved"}, true, "first"},
		{found[1].Unopened.Step, false, "initializer"},
		{initialization.Step{Name: "b.example.com", Webhook: "one that people have replaced"}, true, ""},
	} {
		var got string
		if webhook, _ := s.Webhook(workloads.GroupResource(), c.step, c.isCheck); webhook != nil {
			got = filepath.Base(*webhook.URL)
		}
		testkit.Equal(t, "the webhook", c.want, got)
	}
}

func TestChecksAreUnknownUntilTheyHaveLoaded(t *testing.T) {
	host, s := withHost(t, hosttest.Faults{}, time.Millisecond, Options{})
	host.Put("a", checks("a "+onWorkloads+", "+bySRE))
	jobs := schema.GroupResource{Resource: "jobs"}
	s.Schemas = twoVersions
	_, err := s.Checks(t.Context(), jobs, true)
	testkit.Must(t, testkit.Refusal(err, 503, "not loaded yet"))
	testkit.Equal(t, "whether jobs may be checked", true, s.MayCheck(jobs))

	run(t, s)
	testkit.Until(t, "jobs are known to have no check", func() bool { return !s.MayCheck(jobs) })
	host.Set(hosttest.Faults{List: 500, Watch: 500})
	testkit.Until(t, "the configuration is lost", s.IsLost)
	last, err := s.Checks(t.Context(), workloads.GroupResource(), false)
	testkit.Must(t, err)
	testkit.Equal(t, "the checks that were last known", 1, len(last))
}

func TestStatusOfChecks(t *testing.T) {
	for name, c := range map[string]struct {
		check string
		want  []string // the reasons of Ready and Watched, and a part of a message
	}{
		"people need not watch": {"a " + bySRE + ", fields: [spec.template]", []string{"InForce", "Watched", ""}},
		"a webhook":             {"a " + byWebhook, []string{"InForce", "Watched", ""}},
		"compiled in":           {"own fields: []", []string{"InForce", "Watched", ""}},
		"nobody answers":        {"a fields: []", []string{"InForce", "NeverWatched", `check "a.example.com": it has no webhook or subjects`}},
		"a misspelt field":      {"a " + bySRE + ", fields: [spec.template, spec.replica]", []string{"FieldNotFound", "Watched", `field "spec.replica" is not found`}},
		"an invalid one":        {"a " + byWebhook + ", approvals: 2", []string{"Invalid", "Watched", "checks[0].approvals"}},
	} {
		t.Run(name, func(t *testing.T) {
			stored, err := decode(parseObject(t, document("c", "a "+onWorkloads+", "+byWebhook)+checks(c.check+", "+onWorkloads)))
			stored.entries, stored.object.Generation = newAdmitted().take(stored, err), 1
			v, elsewhere := storing(workloads.GroupResource().String()).view(), storing("cats.a").view()
			v.schemas, v.compiledIn = twoVersions, func(_ schema.GroupResource, check string) bool { return check == "own.example.com" }
			status, own, _ := v.nextStatus(stored, nil)
			stored.object.Status = status

			ready, watched := status.Conditions[0], status.Conditions[1]
			testkit.Equal(t, "the reasons", c.want[:2], []string{ready.Reason, watched.Reason})
			if messages := ready.Message + watched.Message; !strings.Contains(messages, c.want[2]) {
				t.Errorf("got the messages %q, want %q", messages, c.want[2])
			}
			testkit.Equal(t, "the steps", [][]v1alpha1.StepStatus{own[:1], own[1:]}, [][]v1alpha1.StepStatus{status.Initializers, status.Checks})
			for _, server := range []view{v, elsewhere} {
				_, _, changed := server.nextStatus(stored, nil)
				testkit.Equal(t, "whether a server with nothing new writes", false, changed)
			}
		})
	}
}

func TestCheckOfAFieldThatCannotWait(t *testing.T) {
	for _, c := range []struct{ resource, fields, reason, message string }{
		{"pods", "", "InForce", ""},
		{"pods", "spec.containers, spec.node, metadata.labels.app", "InForce", ""},
		{"services", "spec", "InForce", ""},
		{"pods", "spec", "FieldCannotWait", "no pod that it matches can be scheduled;"},
		{"pods", "spec.containers, spec.nodeName", "FieldCannotWait", `field "spec.nodeName"`},
		{"pods", "metadata.labels", "FieldCannotWait", "with a zone"},
		{`"*"`, "spec", "FieldCannotWait", "pods/binding"},
		{"namespaces", "spec", "FieldCannotWait", "namespaces/finalize"},
	} {
		stored, err := decode(parseObject(t, checksDocument(`a `+bySRE+`, rules: [{apiGroups: [""], apiVersions: [v1], resources: [`+c.resource+`]}], fields: [`+c.fields+`]`)))
		stored.entries = newAdmitted().take(stored, err)
		v := storing("pods", "services", "namespaces").view()
		v.schemas = served{"v1": strings.Split(c.fields, ", ")}
		status, _, _ := v.nextStatus(stored, nil)
		if ready := status.Conditions[0]; ready.Reason != c.reason || !strings.Contains(ready.Message, c.message) {
			t.Errorf("%s with [%s]: got %s %q, want %s %q", c.resource, c.fields, ready.Reason, ready.Message, c.reason, c.message)
		}
	}
}

func TestHalfWrittenFileWeakensNoCheck(t *testing.T) {
	const head = "apiVersion: vestibule.dev/v1alpha1\nkind: InitializerConfiguration\nmetadata: {name: c}\n"
	const check = "checks:\n- name: a.example.com\n  " + onWorkloads + "\n  " + bySRE + "\n  fields:\n  - spec.template\n  - spec.replicas\n  approvals: 2\n"
	initializer := "initializers:\n- name: b.example.com\n  " + onAll + "\n  " + byWebhook + "\n"
	before := func(text, mark string) string { return strings.SplitN(text, mark, 2)[0] }
	old := []file{{path: "c.yaml", content: "# Old.\n" + head + initializer + check}}
	oldEntries, err := parseFiles(old)
	testkit.Must(t, err)
	for name, c := range map[string]struct{ content, lost string }{
		"before its approvals":       {initializer + before(check, "  approvals"), "check"},
		"within its fields":          {initializer + before(check, "  - spec.replicas"), "check"},
		"before its subjects":        {initializer + before(check, "  subjects"), "check"},
		"before the checks":          {initializer, "check"},
		"after no initializers":      {"initializers: []\n", "check"},
		"after no checks":            {"checks: []\n", "initializer"},
		"before a webhook":           {check + before(initializer, "  webhook"), "initializer"},
		"the same":                   {initializer + check, ""},
		"a further check":            {initializer + check + "- {name: c.example.com, " + onAll + "}\n", ""},
		"a weaker check that ends":   {initializer + before(check, "  approvals") + "...\n", ""},
		"no checks":                  {initializer + "checks: []\n", ""},
		"no initializers, but check": {check + "initializers: []\n", ""},
		"neither":                    {"initializers: []\r\n\r\nchecks: []\r\n", ""},
	} {
		next := []file{{path: "c.yaml", content: head + c.content, rewritten: true}}
		entries, err := parseFiles(next)
		testkit.Must(t, err)
		if err := checkWhole(old, next, oldEntries, entries); (err != nil) != (c.lost != "") || err != nil && !strings.Contains(err.Error(), "has lost "+c.lost) {
			t.Errorf("%s: got %v, want it to have lost %q", name, err, c.lost)
		}
	}
}
