// Package policies fits upstream's two CEL policy plugins to a server that reads its policies from a host.
//
// It finds and watches their parameters, keeps a new server unready until those have loaded,
// and makes an outage of a policy that cannot be evaluated, which upstream reports as a denial.
package policies

import (
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/plugin/policy/generic"
	"k8s.io/apiserver/pkg/admission/plugin/policy/mutating"
	"k8s.io/apiserver/pkg/admission/plugin/policy/validating"
	"k8s.io/apiserver/pkg/features"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/rest"
	"k8s.io/component-base/featuregate"
	"k8s.io/utils/clock"
)

// Plugins looks after the policy plugins of one server.
type Plugins struct {
	Readiness

	factory   informers.SharedInformerFactory
	discovery rest.Interface
	client    dynamic.Interface
	gates     featuregate.FeatureGate

	validating, mutating *source
}

var (
	_ admission.PluginInitializer = &Plugins{}
	_ admission.Decorator         = &Plugins{}
)

// New returns Plugins that read the host through these. Discovery is the REST client of a discovery client.
func New(factory informers.SharedInformerFactory, discovery rest.Interface, client dynamic.Interface, gates featuregate.FeatureGate) *Plugins {
	return &Plugins{Readiness: Readiness{clock: clock.RealClock{}}, factory: factory, discovery: discovery, client: client, gates: gates}
}

// MutatingEnabled reports whether mutating policies apply. Upstream's feature gate is off by default in a server
// that emulates a version before 1.36, whatever policies its host has. So only an explicit setting counts.
func MutatingEnabled(gates featuregate.FeatureGate) bool {
	settings, ok := gates.(featuregate.MutableVersionedFeatureGate)
	return gates.Enabled(features.MutatingAdmissionPolicy) || ok && !settings.ExplicitlySet(features.MutatingAdmissionPolicy)
}

// Initialize replaces some of what upstream's generic initializer gave a policy plugin, so it must run after that.
func (p *Plugins) Initialize(plugin admission.Interface) {
	api := p.factory.Admissionregistration().V1()
	switch plugin := plugin.(type) {
	case *validating.Plugin:
		policies, bindings := api.ValidatingAdmissionPolicies(), api.ValidatingAdmissionPolicyBindings()
		p.validating = attach(p, plugin.Plugin, &source{
			listed:    func() bool { return policies.Informer().HasSynced() && bindings.Informer().HasSynced() },
			paramKind: paramKindOf(policies.Lister().Get, validating.NewValidatingAdmissionPolicyAccessor),
			bound:     boundBy(bindings.Lister().List, validating.NewValidatingAdmissionPolicyBindingAccessor),
		})
	case *mutating.Plugin:
		if !MutatingEnabled(p.gates) {
			return
		}
		plugin.SetEnabled(true)
		policies, bindings := api.MutatingAdmissionPolicies(), api.MutatingAdmissionPolicyBindings()
		p.mutating = attach(p, plugin.Plugin, &source{
			listed:    func() bool { return policies.Informer().HasSynced() && bindings.Informer().HasSynced() },
			paramKind: paramKindOf(policies.Lister().Get, mutating.NewMutatingAdmissionPolicyAccessor),
			bound:     boundBy(bindings.Lister().List, mutating.NewMutatingAdmissionPolicyBindingAccessor),
		})
	}
}

// A source is what one plugin reads from the host.
type source struct {
	// listed reports whether the policies and bindings have been read, and compiled whether the plugin has taken them up.
	listed, compiled func() bool
	// bound returns the names of the policies that have a binding.
	bound     func() []string
	paramKind func(policy string) *admissionregistrationv1.ParamKind
	trouble   func(schema.GroupVersionKind) *trouble
}

func attach[H any](p *Plugins, plugin *generic.Plugin[H], s *source) *source {
	parameters := newParameters(p.discovery, p.client)
	plugin.SetRESTMapper(mapper{meta.NewDefaultRESTMapper(nil), parameters})
	plugin.SetExternalKubeInformerFactory(factory{p.factory, parameters})
	s.compiled, s.trouble = plugin.WaitForReady, parameters.trouble
	p.sources = append(p.sources, s)
	return s
}

// troubleOf returns nil if the policy takes no parameters, or they have loaded.
func (s *source) troubleOf(policy string) *trouble {
	kind := s.paramKind(policy)
	if kind == nil {
		return nil
	}
	return s.trouble(schema.FromAPIVersionAndKind(kind.APIVersion, kind.Kind))
}

func paramKindOf[P any](get func(string) (P, error), access func(P) generic.PolicyAccessor) func(string) *admissionregistrationv1.ParamKind {
	return func(name string) *admissionregistrationv1.ParamKind {
		policy, err := get(name)
		if err != nil {
			return nil
		}
		return access(policy).GetParamKind()
	}
}

func boundBy[B any](list func(labels.Selector) ([]B, error), access func(B) generic.BindingAccessor) func() []string {
	return func() []string {
		bindings, _ := list(labels.Everything()) // A cache of one type cannot fail.
		names := make([]string, len(bindings))
		for i, binding := range bindings {
			names[i] = access(binding).GetPolicyName().Name
		}
		return names
	}
}
