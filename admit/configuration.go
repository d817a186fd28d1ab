package admit

import (
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Configurations returns the webhook configurations that send the Handler the
// requests that it admits. Both have the given name; one may have no webhooks.
// client says where the Handler's root is served.
//
// Every webhook fails closed and matches equivalent versions, and a mutator is
// called again if a later one changes the object. To add a selector, such as
// one that exempts the webhook's own namespace, or a condition such as
// [NotByControlPlane], edit the result.
func (h *Handler) Configurations(name string, client registrationv1.WebhookClientConfig) (*registrationv1.MutatingWebhookConfiguration, *registrationv1.ValidatingWebhookConfiguration) {
	apiVersion := registrationv1.SchemeGroupVersion.String()
	mutating := &registrationv1.MutatingWebhookConfiguration{
		TypeMeta:   metav1.TypeMeta{APIVersion: apiVersion, Kind: "MutatingWebhookConfiguration"},
		ObjectMeta: metav1.ObjectMeta{Name: name},
	}
	validating := &registrationv1.ValidatingWebhookConfiguration{
		TypeMeta:   metav1.TypeMeta{APIVersion: apiVersion, Kind: "ValidatingWebhookConfiguration"},
		ObjectMeta: metav1.ObjectMeta{Name: name},
	}
	for _, w := range h.webhooks {
		if w.validating {
			validating.Webhooks = append(validating.Webhooks, registrationv1.ValidatingWebhook{
				Name:                    w.name,
				ClientConfig:            withPath(client, w.path()),
				Rules:                   w.rules,
				FailurePolicy:           new(registrationv1.Fail),
				MatchPolicy:             new(registrationv1.Equivalent),
				SideEffects:             new(registrationv1.SideEffectClassNoneOnDryRun),
				AdmissionReviewVersions: []string{"v1"},
			})
			continue
		}
		mutating.Webhooks = append(mutating.Webhooks, registrationv1.MutatingWebhook{
			Name:                    w.name,
			ClientConfig:            withPath(client, w.path()),
			Rules:                   w.rules,
			FailurePolicy:           new(registrationv1.Fail),
			MatchPolicy:             new(registrationv1.Equivalent),
			SideEffects:             new(registrationv1.SideEffectClassNoneOnDryRun),
			AdmissionReviewVersions: []string{"v1"},
			ReinvocationPolicy:      new(registrationv1.IfNeededReinvocationPolicy),
		})
	}
	return mutating.DeepCopy(), validating.DeepCopy()
}

func withPath(root registrationv1.WebhookClientConfig, path string) registrationv1.WebhookClientConfig {
	client := *root.DeepCopy()
	if client.URL != nil {
		client.URL = new(strings.TrimSuffix(*client.URL, "/") + path)
	}
	if service := client.Service; service != nil {
		if service.Path != nil {
			path = strings.TrimSuffix(*service.Path, "/") + path
		}
		service.Path = &path
	}
	return client
}
