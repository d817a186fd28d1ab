// Package descriptor holds all that a program must know of an admission plugin in order to run it,
// in a server or as a webhook. Each plugin declares one Descriptor, and package catalog lists them.
package descriptor

import (
	"github.com/spf13/pflag"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"

	"github.com/vestibule/vestibule/internal/hostapi"
)

// Descriptor describes one plugin.
type Descriptor struct {
	Name string
	// Aliases are former names, which flags still accept.
	Aliases []string
	// New builds the plugin. It is nil for one that upstream registers, or that has WithFlags.
	New admission.Factory
	// WithFlags adds the plugin's flags, and returns a factory that reads them.
	WithFlags func(*pflag.FlagSet) admission.Factory

	Place       Place
	OnByDefault bool
	// WhyNotWarnOnly is set if --warn-admission-plugins must refuse the plugin. It follows "which".
	WhyNotWarnOnly string

	// Watches are the host's resources that the plugin takes from the shared informer factory.
	Watches []hostapi.Watch
	// CRD is the file in apis.CRDs that defines a resource of the plugin's own.
	CRD string
	// Permissions are what it needs besides list and watch on its Watches.
	Permissions []rbacv1.PolicyRule
	// WorkloadVerbs are what it must be allowed to do to each declared workload type.
	WorkloadVerbs []string

	// Rules are the requests that a cluster sends to its webhook. Without any, no webhook serves it.
	Rules Rules
	// Narrow leaves out some of those requests. The default is [ChangesOutsideExemptNamespaces].
	Narrow func(exemptNamespaces []string) Filter
	// SelfContained says that it reads nothing but the review, so that its webhook may answer anyone.
	SelfContained bool
	// WhyNoWebhook is told to someone who asks for the plugin as a webhook.
	WhyNoWebhook string
}

// Place is a part of the chain. The plugins of one Place run in the catalog's order.
type Place int

// The places, in order. A plugin's is Classic unless it says otherwise.
const (
	First Place = iota - 2
	Lifecycle
	Classic
	MutatingWebhooks
	Gate
	ValidatingWebhooks
	Last
)

// Register adds the plugin to a registry. Flags may be nil for a plugin without WithFlags.
func (d Descriptor) Register(plugins *admission.Plugins, flags *pflag.FlagSet) {
	if d.WithFlags != nil {
		d.New = d.WithFlags(flags)
	}
	plugins.Register(d.Name, d.New)
}

// Upstream reports whether the plugin is one that k8s.io/apiserver registers.
func (d Descriptor) Upstream() bool { return d.New == nil && d.WithFlags == nil }

// Allow returns the permission to use the verbs on one resource.
func Allow(group, resource string, verbs ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{group}, Resources: []string{resource}, Verbs: verbs}
}

// PolicyRules returns all that the plugin must be allowed to do in a cluster.
func (d Descriptor) PolicyRules(workloads []schema.GroupResource) (rules []rbacv1.PolicyRule) {
	for _, watch := range d.Watches {
		rules = append(rules, Allow(watch.Resource.Group, watch.Resource.Resource, "list", "watch"))
	}
	rules = append(rules, d.Permissions...)
	for _, workload := range workloads {
		if len(d.WorkloadVerbs) > 0 {
			rules = append(rules, Allow(workload.Group, workload.Resource, d.WorkloadVerbs...))
		}
	}
	return rules
}
