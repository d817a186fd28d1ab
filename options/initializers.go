package options

import (
	"context"
	"slices"

	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/vestibule/vestibule/apis/v1alpha1"
	"github.com/vestibule/vestibule/initialization/runner"
	"github.com/vestibule/vestibule/internal/engine"
)

// AddInitializer compiles an initializer into the server. It takes its step wherever an
// InitializerConfiguration names it. It needs no permissions and passes the step's subjects,
// and compiled-in initializers that follow each other share one write.
// A mistake is reported by Validate.
func (o *AdmissionOptions) AddInitializer(initializer *runner.Initializer) {
	if err := o.compiledIn.add((*engine.Initializer)(initializer).Spec()); err != nil {
		o.mistakes = append(o.mistakes, err)
	}
}

// ImposeInitializer is AddInitializer for one that needs no configuration, and that none removes.
// Imposed initializers run first, in the order of these calls, and the plugin Initializers becomes required.
// The server does not start unless it serves the initializer's resource, in that version.
//
// The zero policy gates every create of the initializer's resource. Its Name and Rules default to
// the initializer's own, and may not name anything else. Set Subjects to keep others who have the
// permission initialize from taking or leaving out the step.
func (o *AdmissionOptions) ImposeInitializer(initializer *runner.Initializer, policy v1alpha1.Initializer) {
	if err := o.compiledIn.impose((*engine.Initializer)(initializer).Spec(), *policy.DeepCopy()); err != nil {
		o.mistakes = append(o.mistakes, err)
	}
	o.RequiredPlugins.Insert("Initializers")
}

// compiledIn holds the initializers and checks that run inside the server.
type compiledIn struct {
	specs  []engine.Spec
	checks []engine.CheckSpec
	// imposed are those that have policies, the rules that no configuration removes.
	imposed       []imposedStep
	policies      []v1alpha1.Initializer
	checkPolicies []v1alpha1.Check
}

func (c *compiledIn) add(spec engine.Spec) error {
	specs := append(slices.Clip(c.specs), spec)
	if err := engine.Validate(specs); err != nil {
		return err
	}
	c.specs = specs
	return nil
}

func (c *compiledIn) impose(spec engine.Spec, policy v1alpha1.Initializer) error {
	if err := c.add(spec); err != nil {
		return err
	}
	step := imposedStep{"initializer", spec.Name, spec.Resource}
	if err := step.complete(&policy.Name, &policy.Rules, "*"); err != nil {
		return err
	}
	c.imposed, c.policies = append(c.imposed, step), append(c.policies, policy)
	return nil
}

// run serves the initializers until ctx ends. The writes of trusted stay in the process,
// pass every step's subjects, and may finish several steps at once.
func (c *compiledIn) run(ctx context.Context, trusted *rest.Config) {
	if len(c.specs) == 0 {
		return
	}
	if err := engine.Run(ctx, trusted, engine.SharedWrites, c.specs); err != nil {
		klog.FromContext(ctx).Error(err, "The compiled-in initializers cannot run")
	}
}
