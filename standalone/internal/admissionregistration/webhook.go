package admissionregistration

import (
	"slices"

	v1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/admission/plugin/webhook"
	webhookutil "k8s.io/apiserver/pkg/util/webhook"
	"k8s.io/client-go/util/cert"
	"k8s.io/utils/ptr"

	"github.com/vestibule/vestibule/internal/server/apigroup"
	"github.com/vestibule/vestibule/standalone/internal/store"
)

const (
	defaultTimeoutSeconds int32 = 10
	maxTimeoutSeconds           = 30
	defaultServicePort    int32 = 443
)

func mutatingWebhooks() store.Resource[*v1.MutatingWebhookConfiguration] {
	return store.Resource[*v1.MutatingWebhookConfiguration]{
		Name:   "mutatingwebhookconfigurations",
		Object: &v1.MutatingWebhookConfiguration{}, List: &v1.MutatingWebhookConfigurationList{},
		Prepare: countGenerations(func(c *v1.MutatingWebhookConfiguration) []v1.MutatingWebhook { return c.Webhooks }),
		Default: func(c *v1.MutatingWebhookConfiguration) {
			for i := range c.Webhooks {
				w := &c.Webhooks[i]
				webhookDefaults{&w.FailurePolicy, &w.MatchPolicy, &w.NamespaceSelector, &w.ObjectSelector, &w.TimeoutSeconds, w.ClientConfig.Service, w.Rules}.set()
				store.Default(&w.ReinvocationPolicy, v1.NeverReinvocationPolicy)
			}
		},
		Validate: func(c *v1.MutatingWebhookConfiguration) field.ErrorList {
			var errs field.ErrorList
			names := sets.New[string]()
			for i := range c.Webhooks {
				path := field.NewPath("webhooks").Index(i)
				errs = append(errs, validateWebhook(webhook.NewMutatingWebhookAccessor("", c.Name, &c.Webhooks[i]), names, path)...)
				errs = append(errs, validateReinvocation(c.Webhooks[i].ReinvocationPolicy, path)...)
			}
			return errs
		},
		Columns: countColumn("Webhooks", func(c *v1.MutatingWebhookConfiguration) int { return len(c.Webhooks) }),
	}
}

func validatingWebhooks() store.Resource[*v1.ValidatingWebhookConfiguration] {
	return store.Resource[*v1.ValidatingWebhookConfiguration]{
		Name:   "validatingwebhookconfigurations",
		Object: &v1.ValidatingWebhookConfiguration{}, List: &v1.ValidatingWebhookConfigurationList{},
		Prepare: countGenerations(func(c *v1.ValidatingWebhookConfiguration) []v1.ValidatingWebhook { return c.Webhooks }),
		Default: func(c *v1.ValidatingWebhookConfiguration) {
			for i := range c.Webhooks {
				w := &c.Webhooks[i]
				webhookDefaults{&w.FailurePolicy, &w.MatchPolicy, &w.NamespaceSelector, &w.ObjectSelector, &w.TimeoutSeconds, w.ClientConfig.Service, w.Rules}.set()
			}
		},
		Validate: func(c *v1.ValidatingWebhookConfiguration) field.ErrorList {
			var errs field.ErrorList
			names := sets.New[string]()
			for i := range c.Webhooks {
				errs = append(errs, validateWebhook(webhook.NewValidatingWebhookAccessor("", c.Name, &c.Webhooks[i]), names, field.NewPath("webhooks").Index(i))...)
			}
			return errs
		},
		Columns: countColumn("Webhooks", func(c *v1.ValidatingWebhookConfiguration) int { return len(c.Webhooks) }),
	}
}

func countColumn[T store.Object](name string, count func(T) int) apigroup.Table[T] {
	return apigroup.Table[T]{{Name: name, Description: "How many there are.", Count: count}}
}

// webhookDefaults points to the optional fields that both kinds of webhook have.
type webhookDefaults struct {
	failurePolicy       **v1.FailurePolicyType
	matchPolicy         **v1.MatchPolicyType
	namespaces, objects **metav1.LabelSelector
	timeoutSeconds      **int32
	service             *v1.ServiceReference
	rules               []v1.RuleWithOperations
}

func (w webhookDefaults) set() {
	store.Default(w.failurePolicy, v1.Fail)
	store.Default(w.matchPolicy, v1.Equivalent)
	store.Default(w.namespaces, metav1.LabelSelector{})
	store.Default(w.objects, metav1.LabelSelector{})
	store.Default(w.timeoutSeconds, defaultTimeoutSeconds)
	if w.service != nil {
		store.Default(&w.service.Port, defaultServicePort)
	}
	for i := range w.rules {
		store.Default(&w.rules[i].Scope, v1.AllScopes)
	}
}

func validateWebhook(w webhook.WebhookAccessor, names sets.Set[string], path *field.Path) field.ErrorList {
	timeout := ptr.Deref(w.GetTimeoutSeconds(), 0)
	errs := slices.Concat(
		validation.IsFullyQualifiedName(path.Child("name"), w.GetName()),
		validateClientConfig(w.GetClientConfig(), path.Child("clientConfig")),
		validateFailurePolicy(w.GetFailurePolicy(), path),
		validateSelection(w.GetMatchPolicy(), w.GetNamespaceSelector(), w.GetObjectSelector(), path),
		apigroup.OneOf(path.Child("sideEffects"), w.GetSideEffects(), v1.SideEffectClassNone, v1.SideEffectClassNoneOnDryRun),
		apigroup.Invalid(path.Child("timeoutSeconds"), timeout, validation.IsInRange(int(timeout), 1, maxTimeoutSeconds)),
		apigroup.Unique(path.Child("admissionReviewVersions"), w.GetAdmissionReviewVersions(), validation.IsDNS1035Label),
	)
	if names.Has(w.GetName()) {
		errs = append(errs, field.Duplicate(path.Child("name"), w.GetName()))
	}
	names.Insert(w.GetName())
	for i, rule := range w.GetRules() {
		errs = append(errs, validateRule(rule, path.Child("rules").Index(i))...)
	}
	if versions := w.GetAdmissionReviewVersions(); !slices.Contains(versions, "v1") && !slices.Contains(versions, "v1beta1") {
		errs = append(errs, field.Invalid(path.Child("admissionReviewVersions"), versions, "must include v1 or v1beta1"))
	}
	return append(errs, validateConditions(nil, w.GetMatchConditions(), path.Child("matchConditions"))...)
}

func validateClientConfig(c v1.WebhookClientConfig, path *field.Path) field.ErrorList {
	var errs field.ErrorList
	switch {
	case (c.URL == nil) == (c.Service == nil):
		errs = field.ErrorList{field.Required(path, "exactly one of url and service")}
	case c.URL != nil:
		errs = webhookutil.ValidateWebhookURL(path.Child("url"), *c.URL, true)
	default:
		errs = webhookutil.ValidateWebhookService(path.Child("service"), c.Service.Namespace, c.Service.Name, c.Service.Path, ptr.Deref(c.Service.Port, 0))
	}
	if len(c.CABundle) > 0 {
		if _, err := cert.ParseCertsPEM(c.CABundle); err != nil {
			errs = append(errs, field.Invalid(path.Child("caBundle"), field.OmitValueType{}, err.Error()))
		}
	}
	return errs
}
