package policies_test

import (
	"errors"
	"fmt"
	"net/http"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/testkit"
)

func TestPoliciesWorkOnceReady(t *testing.T) {
	policies := []policy{
		{name: "strict", apiVersion: "example.com/v1", kind: "Ban"},
		{name: "lenient", apiVersion: "example.com/v1", kind: "Ban", ignore: true},
		{name: "labelling", apiVersion: "example.com/v1", kind: "Ban", mutating: true},
	}
	for _, p := range policies {
		p.setParameters(t, "root")
		p.install(t)
		p.bind(t)
	}
	misspelt := policy{name: "misspelt", apiVersion: "example.com/v1", kind: "Bam"}
	misspelt.install(t)
	misspelt.bind(t)

	testkit.Must(t, server.Restart())
	for _, p := range policies {
		if err := p.uses(t, "root")(); err != nil {
			t.Errorf("%s: %v", p.name, err)
		}
	}
	testkit.Must(t, misspelt.refuses(t, http.StatusServiceUnavailable, "does not serve the kind Bam")())
}

func TestPolicyWithoutItsKindDeletesNothing(t *testing.T) {
	const step = "check.example.com"
	p := policy{name: "early", apiVersion: "example.com/v1", kind: "Veto"}
	install(t, `{apiVersion: vestibule.dev/v1alpha1, kind: InitializerConfiguration, metadata: {name: early}, initializers: [
  {name: %s, timeoutSeconds: 600, objectSelector: {matchLabels: {policy: early}}, rules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps]}]}]}`, step)
	pending, err := configMaps().Create(t.Context(), p.subject("waiting"), metav1.CreateOptions{})
	testkit.Must(t, err)
	testkit.Must(t, initialization.Complete(pending, step))

	p.install(t)
	p.bind(t)
	testkit.Eventually(t, func() error {
		if _, err := p.try(t, "any"); err == nil {
			return errors.New("the policy is not in force")
		}
		return nil
	})
	_, err = configMaps().Update(t.Context(), pending, metav1.UpdateOptions{})
	testkit.Must(t, testkit.Refusal(err, http.StatusServiceUnavailable, "does not serve the kind Veto"))

	install(t, definition, "Veto", "vetos")
	testkit.Eventually(t, p.refuses(t, http.StatusUnprocessableEntity, "no params found"))
	p.setParameters(t, "root")
	testkit.Eventually(t, p.uses(t, "root"))
	revealed, err := configMaps().Update(t.Context(), pending, metav1.UpdateOptions{})
	testkit.Must(t, err)
	if initialization.IsPending(revealed) {
		t.Error("the object is still pending")
	}
}

func TestParametersChangeAfterRebinding(t *testing.T) {
	for _, p := range []policy{
		{name: "validating", apiVersion: "v1", kind: "ConfigMap"},
		{name: "mutating", apiVersion: "v1", kind: "ConfigMap", mutating: true},
	} {
		t.Run(p.name, func(t *testing.T) {
			p.setParameters(t, "old")
			p.install(t)
			unbind := p.bind(t)
			testkit.Eventually(t, p.uses(t, "old"))
			unbind()
			testkit.Eventually(t, func() error {
				if got, err := p.try(t, "old"); err != nil || got.Labels["name"] != "" {
					return fmt.Errorf("the policy is still in force: %v, %w", got.Labels, err)
				}
				return nil
			})
			p.bind(t)
			testkit.Eventually(t, p.uses(t, "old"))

			parameters, err := configMaps().Get(t.Context(), p.name, metav1.GetOptions{})
			testkit.Must(t, err)
			parameters.Data["name"] = "new"
			_, err = configMaps().Update(t.Context(), parameters, metav1.UpdateOptions{})
			testkit.Must(t, err)
			testkit.Eventually(t, p.uses(t, "new"))
		})
	}
}
