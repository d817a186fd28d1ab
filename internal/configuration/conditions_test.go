package configuration

import (
	"context"
	"fmt"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apiserver/pkg/authorization/authorizer"
)

func when(expressions ...string) string {
	var conditions []string
	for i, expression := range expressions {
		conditions = append(conditions, fmt.Sprintf("{name: c%d, expression: %q}", i, expression))
	}
	return onWorkloads + ", matchConditions: [" + strings.Join(conditions, ", ") + "]"
}

func TestNothingThatACreatorSendsSkipsAStep(t *testing.T) {
	const ignore, search = "a failurePolicy: Ignore, ", "object.text.contains(object.text)"
	for name, c := range map[string]struct {
		items []string
		want  string // the policy of the only step
	}{
		"too costly":              {[]string{ignore + when(search)}, "Ignore"},
		"a missing field":         {[]string{ignore + when("object.spec.size > 1")}, "Ignore"},
		"a wrong type":            {[]string{ignore + when("object.text > 1")}, "Ignore"},
		"another one is false":    {[]string{ignore + when("object.text > 1", "false")}, ""},
		"a stricter one follows":  {[]string{ignore + when("object.text > 1"), "a " + onWorkloads}, "Fail"},
		"the stricter one misses": {[]string{ignore + when("object.text > 1"), "a " + when("false")}, "Ignore"},
	} {
		t.Run(name, func(t *testing.T) {
			a := create(workloads, "prod")
			a.GetObject().(*unstructured.Unstructured).Object["text"] = strings.Repeat("x", 100_000)
			steps, err := storeOf(t, document("c", c.items...)).Match(t.Context(), a, objects, true)
			var got string
			for _, step := range steps {
				got += string(step.FailurePolicy)
			}
			if err != nil || got != c.want {
				t.Errorf("got %q, %v; want %q", got, err, c.want)
			}
		})
	}
}

func TestConditionsShareOneBudget(t *testing.T) {
	// Each check costs 350,000, so the 29th overdraws a budget of ten million.
	s, checks := storeOf(t, document("c", strings.Split(strings.Repeat("a "+when("authorizer.requestResource.check('get').allowed()")+"\n", 100), "\n")[:100]...)), 0
	s.authorizer = authorizer.AuthorizerFunc(func(context.Context, authorizer.Attributes) (authorizer.Decision, string, error) {
		checks++
		return authorizer.DecisionNoOpinion, "", nil
	})
	_, err := s.Match(t.Context(), create(workloads, "prod"), objects, true)
	if !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), "budget") || checks != 29 {
		t.Errorf("got %v after %d checks, want a 403 about the budget after 29", err, checks)
	}
}
