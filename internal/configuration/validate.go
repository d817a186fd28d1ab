package configuration

import (
	"regexp"
	"slices"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/util/webhook"
	"k8s.io/client-go/util/cert"
	"k8s.io/utils/ptr"

	"github.com/vestibule/vestibule/apis/v1alpha1"
	"github.com/vestibule/vestibule/initialization"
)

// These limits and patterns are the CustomResourceDefinition's, so that a file and an API object mean the same.
const (
	maxInitializers   = 100
	maxRules          = 64
	maxConditions     = 64
	maxSubjects       = 16
	maxApprovals      = 16
	maxFields         = 64
	maxFieldLength    = 256
	maxTimeoutSeconds = 7 * 24 * 60 * 60
)

var (
	namePattern     = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?){2,}$`)
	groupPattern    = regexp.MustCompile(`^(\*|[-a-z0-9.]*)$`)
	versionPattern  = regexp.MustCompile(`.`)
	fieldPattern    = regexp.MustCompile(`^[^.\s\[\]*]+([.][^.\s\[\]*]+)*$`)
	resourcePattern = regexp.MustCompile(`^(\*|[-a-z0-9]+)$`)
)

// validateStep checks the fields that are copied to an object.
func validateStep(in v1alpha1.Initializer, path *field.Path) field.ErrorList {
	var errs field.ErrorList
	switch {
	case len(in.Name) > validation.LabelValueMaxLength:
		errs = append(errs, field.TooLong(path.Child("name"), in.Name, validation.LabelValueMaxLength))
	case !namePattern.MatchString(in.Name):
		errs = append(errs, field.Invalid(path.Child("name"), in.Name, "must be a lower-case domain of three or more segments, such as scan.example.com"))
	case in.Name == initialization.ChecksStep:
		errs = append(errs, field.Invalid(path.Child("name"), in.Name, "is the server's own"))
	}
	if in.SideEffects != "" {
		errs = append(errs, oneOf(in.SideEffects, path.Child("sideEffects"),
			admissionregistrationv1.SideEffectClassNone, admissionregistrationv1.SideEffectClassNoneOnDryRun, admissionregistrationv1.SideEffectClassSome)...)
	}
	if in.Webhook != nil {
		errs = append(errs, validateWebhook(in.Webhook, path.Child("webhook"))...)
	}
	if t := in.TimeoutSeconds; t != nil && (*t < 1 || *t > maxTimeoutSeconds) {
		errs = append(errs, field.Invalid(path.Child("timeoutSeconds"), *t, validation.InclusiveRangeError(1, maxTimeoutSeconds)))
	}
	if in.FailurePolicy != "" {
		errs = append(errs, oneOf(in.FailurePolicy, path.Child("failurePolicy"), admissionregistrationv1.Fail, admissionregistrationv1.Ignore)...)
	}
	return append(errs, each(in.Subjects, maxSubjects, path.Child("subjects"), validateSubject)...)
}

func validateWebhook(in *admissionregistrationv1.WebhookClientConfig, path *field.Path) field.ErrorList {
	var errs field.ErrorList
	switch {
	case (in.URL == nil) == (in.Service == nil):
		errs = append(errs, field.Required(path, "needs either url or service"))
	case in.URL != nil:
		errs = webhook.ValidateWebhookURL(path.Child("url"), *in.URL, true)
	default:
		errs = webhook.ValidateWebhookService(path.Child("service"), in.Service.Namespace, in.Service.Name, in.Service.Path, ptr.Deref(in.Service.Port, 443))
	}
	if len(in.CABundle) > 0 {
		if _, err := cert.NewPoolFromBytes(in.CABundle); err != nil {
			errs = append(errs, field.Invalid(path.Child("caBundle"), field.OmitValueType{}, err.Error()))
		}
	}
	return errs
}

// validateCheck checks what a check has beyond an initializer.
func validateCheck(in v1alpha1.Check, path *field.Path) field.ErrorList {
	errs := each(in.Fields, maxFields, path.Child("fields"), func(dotted string, path *field.Path) field.ErrorList {
		if len(dotted) > maxFieldLength {
			return field.ErrorList{field.TooLong(path, dotted, maxFieldLength)}
		}
		if !fieldPattern.MatchString(dotted) {
			return field.ErrorList{field.Invalid(path, dotted, "must be names with dots between, such as spec.template; a list is guarded whole")}
		}
		return nil
	})
	for i, rule := range in.Rules {
		if len(in.Fields) > 0 && !slices.ContainsFunc(rule.APIVersions, func(version string) bool { return version != wildcard }) {
			errs = append(errs, field.Invalid(path.Child("rules").Index(i).Child("apiVersions"), rule.APIVersions, "must name the version in which the fields are"))
		}
	}
	if in.Webhook != nil && len(in.Subjects) > 0 {
		errs = append(errs, field.Forbidden(path.Child("subjects"), "a check has either a webhook or subjects; for both, make two checks"))
	}
	switch n := in.Approvals; {
	case n == nil:
	case len(in.Subjects) == 0:
		errs = append(errs, field.Forbidden(path.Child("approvals"), "approvals needs subjects"))
	case *n < 1 || *n > maxApprovals:
		errs = append(errs, field.Invalid(path.Child("approvals"), *n, validation.InclusiveRangeError(1, maxApprovals)))
	case int(*n) > mostApprovals(in.Subjects):
		errs = append(errs, field.Invalid(path.Child("approvals"), *n, "is more than there are subjects, so the check could never pass"))
	}
	return errs
}

// mostApprovals returns how many distinct users the subjects can stand for.
func mostApprovals(subjects []rbacv1.Subject) int {
	users := sets.New[string]()
	for _, s := range subjects {
		switch s.Kind {
		case rbacv1.GroupKind:
			return maxApprovals
		case rbacv1.ServiceAccountKind:
			users.Insert(serviceaccount.MakeUsername(s.Namespace, s.Name))
		default:
			users.Insert(s.Name)
		}
	}
	return len(users)
}

// validateSelection checks the fields that say which objects wait.
func validateSelection(in v1alpha1.Initializer, path *field.Path) field.ErrorList {
	var errs field.ErrorList
	if len(in.Rules) == 0 {
		errs = append(errs, field.Required(path.Child("rules"), "without rules it would never run"))
	}
	conditionNames := sets.New[string]()
	return slices.Concat(errs,
		each(in.Rules, maxRules, path.Child("rules"), validateRule),
		metavalidation.ValidateLabelSelector(in.NamespaceSelector, metavalidation.LabelSelectorValidationOptions{}, path.Child("namespaceSelector")),
		metavalidation.ValidateLabelSelector(in.ObjectSelector, metavalidation.LabelSelectorValidationOptions{}, path.Child("objectSelector")),
		each(in.MatchConditions, maxConditions, path.Child("matchConditions"), func(c admissionregistrationv1.MatchCondition, path *field.Path) field.ErrorList {
			if conditionNames.Has(c.Name) {
				return field.ErrorList{field.Duplicate(path.Child("name"), c.Name)}
			}
			conditionNames.Insert(c.Name)
			return slices.Concat(required(c.Name, path.Child("name")), required(c.Expression, path.Child("expression")))
		}),
	)
}

func validateRule(rule admissionregistrationv1.Rule, path *field.Path) field.ErrorList {
	errs := slices.Concat(
		allMatch(rule.APIGroups, groupPattern, path.Child("apiGroups"), `must be a lower-case group without a version, "" for the core group, or "*"`),
		allMatch(rule.APIVersions, versionPattern, path.Child("apiVersions"), `must be a version or "*"`),
		allMatch(rule.Resources, resourcePattern, path.Child("resources"), `must be a lower-case plural name or "*"; subresources cannot be gated`),
	)
	if rule.Scope != nil {
		errs = append(errs, oneOf(*rule.Scope, path.Child("scope"),
			admissionregistrationv1.ClusterScope, admissionregistrationv1.NamespacedScope, admissionregistrationv1.AllScopes)...)
	}
	return errs
}

func validateSubject(subject rbacv1.Subject, path *field.Path) field.ErrorList {
	errs := slices.Concat(
		oneOf(subject.Kind, path.Child("kind"), rbacv1.UserKind, rbacv1.GroupKind, rbacv1.ServiceAccountKind),
		oneOf(subject.APIGroup, path.Child("apiGroup"), "", rbacv1.GroupName),
		required(subject.Name, path.Child("name")),
	)
	if len(subject.Name) > validation.DNS1123SubdomainMaxLength {
		errs = append(errs, field.TooLong(path.Child("name"), subject.Name, validation.DNS1123SubdomainMaxLength))
	}
	if len(subject.Namespace) > validation.DNS1123LabelMaxLength {
		errs = append(errs, field.TooLong(path.Child("namespace"), subject.Namespace, validation.DNS1123LabelMaxLength))
	}
	if subject.Kind == rbacv1.ServiceAccountKind {
		errs = append(errs, required(subject.Namespace, path.Child("namespace"))...)
	}
	return errs
}

func each[T any](items []T, limit int, path *field.Path, check func(T, *field.Path) field.ErrorList) field.ErrorList {
	if len(items) > limit {
		return field.ErrorList{field.TooMany(path, len(items), limit)}
	}
	var errs field.ErrorList
	for i, item := range items {
		errs = append(errs, check(item, path.Index(i))...)
	}
	return errs
}

func allMatch(items []string, pattern *regexp.Regexp, path *field.Path, detail string) field.ErrorList {
	if len(items) == 0 {
		return field.ErrorList{field.Required(path, "")}
	}
	var errs field.ErrorList
	for i, item := range items {
		if !pattern.MatchString(item) {
			errs = append(errs, field.Invalid(path.Index(i), item, detail))
		}
	}
	return errs
}

func oneOf[T ~string](value T, path *field.Path, allowed ...T) field.ErrorList {
	if slices.Contains(allowed, value) {
		return nil
	}
	return field.ErrorList{field.NotSupported(path, value, allowed)}
}

func required(value string, path *field.Path) field.ErrorList {
	if value != "" {
		return nil
	}
	return field.ErrorList{field.Required(path, "")}
}
