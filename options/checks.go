package options

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/vestibule/vestibule/apis/v1alpha1"
	"github.com/vestibule/vestibule/initialization/runner"
	"github.com/vestibule/vestibule/internal/engine"
	"github.com/vestibule/vestibule/internal/gate/push"
)

// AddCheck compiles a check into the server. It answers wherever an InitializerConfiguration
// names it and gives it no webhook or subjects. It needs no permissions. A mistake is reported by Validate.
func (o *AdmissionOptions) AddCheck(check *runner.Check) {
	if err := o.compiledIn.addCheck((*engine.Check)(check).Spec()); err != nil {
		o.mistakes = append(o.mistakes, err)
	}
}

// ImposeCheck is AddCheck for one that needs no configuration, and that none removes. The plugin Initializers
// becomes required, and the server does not start unless it serves the check's resource, in that version.
//
// The zero policy guards all but the metadata and status of every object of the check's resource. Its Name and
// Rules default to the check's own, and may not name anything else. It may have no other answerer.
func (o *AdmissionOptions) ImposeCheck(check *runner.Check, policy v1alpha1.Check) {
	if err := o.compiledIn.imposeCheck((*engine.Check)(check).Spec(), *policy.DeepCopy()); err != nil {
		o.mistakes = append(o.mistakes, err)
	}
}

func (c *compiledIn) addCheck(spec engine.CheckSpec) error {
	checks := append(slices.Clip(c.checks), spec)
	if err := engine.ValidateChecks(checks); err != nil {
		return err
	}
	c.checks = checks
	return nil
}

func (c *compiledIn) imposeCheck(spec engine.CheckSpec, policy v1alpha1.Check) error {
	if err := c.addCheck(spec); err != nil {
		return err
	}
	step := imposedStep{"check", spec.Name, spec.Resource}
	if policy.Webhook != nil || len(policy.Subjects) > 0 {
		return fmt.Errorf("%s: its policy has a webhook or subjects, so its function would never be called", step)
	}
	if err := step.complete(&policy.Name, &policy.Rules, spec.Resource.Version); err != nil {
		return err
	}
	c.imposed, c.checkPolicies = append(c.imposed, step), append(c.checkPolicies, policy)
	return nil
}

func (c *compiledIn) hasCheck(resource schema.GroupResource, name string) bool {
	return slices.ContainsFunc(c.checks, func(spec engine.CheckSpec) bool {
		return spec.Name == name && spec.Resource.GroupResource() == resource
	})
}

// answerers returns the functions that the gate calls itself.
func (c *compiledIn) answerers() (all []push.CompiledIn) {
	for _, spec := range c.checks {
		all = append(all, push.CompiledIn{IsCheck: true, Name: spec.Name, Resource: spec.Resource, Answer: spec.Answer})
	}
	for _, spec := range c.specs {
		if spec.MayBeQuick() {
			all = append(all, push.CompiledIn{Name: spec.Name, Resource: spec.Resource, Answer: spec.Answer})
		}
	}
	return all
}
