package configuration

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/vestibule/vestibule/initialization"
)

func TestPolicyOfAStepAddedByName(t *testing.T) {
	const (
		web       = "a objectSelector: {matchLabels: {app: web}}, " + onWorkloads + ", "
		db        = "a objectSelector: {matchLabels: {app: db}}, " + onWorkloads + ", "
		broken    = "a matchConditions: [{name: c, expression: 'object.spec.size > 1'}], " + onWorkloads + ", "
		elsewhere = `a rules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps]}], `
		lax       = "failurePolicy: Ignore, timeoutSeconds: 1"
		bob, eve  = "{kind: User, name: bob}", "{kind: User, name: eve}"
		strict    = "timeoutSeconds: 9, subjects: [" + bob + "]"
	)
	laxStep := initialization.Step{TimeoutSeconds: 1, FailurePolicy: "Ignore"}
	strictStep := initialization.Step{TimeoutSeconds: 9, FailurePolicy: "Fail", Subjects: []rbacv1.Subject{{Kind: "User", Name: "bob"}}}
	for name, c := range map[string]struct {
		items []string
		want  initialization.Step
	}{
		"the strict one matches":    {[]string{db + lax, web + strict}, strictStep},
		"the lax one matches":       {[]string{db + strict, web + lax}, laxStep},
		"none matches":              {[]string{db + lax, db + strict}, strictStep},
		"none covers the resource":  {[]string{elsewhere + lax, elsewhere + strict}, strictStep},
		"one covers the resource":   {[]string{elsewhere + strict, db + lax}, laxStep},
		"a lax condition breaks":    {[]string{broken + lax, web + strict}, strictStep},
		"a strict condition breaks": {[]string{broken + strict, web + lax}, strictStep},
		"each is strict in its way": {[]string{db + lax + ", subjects: [" + bob + "]", db + "timeoutSeconds: 9"}, strictStep},
		"subjects in common":        {[]string{db + "subjects: [" + eve + ", " + bob + "]", db + strict}, strictStep},
		"no subject in common":      {[]string{db + strict, db + "subjects: [" + eve + "]"}, strictStep},
		"skipped as late as any":    {[]string{db + lax, db + "failurePolicy: Ignore"}, initialization.Step{TimeoutSeconds: 300, FailurePolicy: "Ignore"}},
		"not configured":            {[]string{"b " + onAll}, initialization.Step{TimeoutSeconds: 300, FailurePolicy: "Fail"}},
	} {
		t.Run(name, func(t *testing.T) {
			c.want.Name = "a.example.com"
			got, err := storeOf(t, document("c", c.items...)).PolicyFor(t.Context(), create(workloads, "prod"), objects, c.want.Name)
			if diff := cmp.Diff(c.want, got); err != nil || diff != "" {
				t.Errorf("%v\n%s", err, diff)
			}
		})
	}
}
