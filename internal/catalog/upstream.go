package catalog

import (
	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apiserver/pkg/admission/plugin/namespace/lifecycle"
	mutatingpolicy "k8s.io/apiserver/pkg/admission/plugin/policy/mutating"
	validatingpolicy "k8s.io/apiserver/pkg/admission/plugin/policy/validating"
	mutatingwebhook "k8s.io/apiserver/pkg/admission/plugin/webhook/mutating"
	validatingwebhook "k8s.io/apiserver/pkg/admission/plugin/webhook/validating"

	"github.com/vestibule/vestibule/internal/catalog/descriptor"
	"github.com/vestibule/vestibule/internal/hostapi"
)

// upstream describes the plugins that k8s.io/apiserver registers.
func upstream() []descriptor.Descriptor {
	// configurable describes a plugin that runs the host's policies or webhooks.
	configurable := func(name string, place descriptor.Place, watches ...hostapi.Watch) descriptor.Descriptor {
		return descriptor.Descriptor{
			Name: name, Place: place, OnByDefault: true, Watches: append([]hostapi.Watch{hostapi.Namespaces}, watches...),
			WhyNotWarnOnly: "runs every policy or webhook of its kind; use their own validationActions or selectors instead",
		}
	}
	validatingWebhooks := configurable(validatingwebhook.PluginName, descriptor.ValidatingWebhooks, hostapi.WatchOf(&registrationv1.ValidatingWebhookConfiguration{}))
	validatingWebhooks.Aliases = []string{"GenericAdmissionWebhook"}
	// Kubernetes serves mutating policies as v1 from 1.36, and validating ones from 1.30.
	return []descriptor.Descriptor{
		{Name: lifecycle.PluginName, Place: descriptor.Lifecycle, OnByDefault: true, Watches: []hostapi.Watch{hostapi.Namespaces}},
		configurable(mutatingpolicy.PluginName, descriptor.MutatingWebhooks,
			hostapi.WatchOf(&registrationv1.MutatingAdmissionPolicy{}, "v1beta1", "v1alpha1"),
			hostapi.WatchOf(&registrationv1.MutatingAdmissionPolicyBinding{}, "v1beta1", "v1alpha1")),
		configurable(mutatingwebhook.PluginName, descriptor.MutatingWebhooks, hostapi.WatchOf(&registrationv1.MutatingWebhookConfiguration{})),
		configurable(validatingpolicy.PluginName, descriptor.ValidatingWebhooks,
			hostapi.WatchOf(&registrationv1.ValidatingAdmissionPolicy{}, "v1beta1"),
			hostapi.WatchOf(&registrationv1.ValidatingAdmissionPolicyBinding{}, "v1beta1")),
		validatingWebhooks,
	}
}
