package review

import (
	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// validateQuestion checks what both kinds of access review have.
func validateQuestion(metadata metav1.ObjectMeta, resource *authorizationv1.ResourceAttributes, url *authorizationv1.NonResourceAttributes) field.ErrorList {
	var errs field.ErrorList
	metadata.ManagedFields = nil
	if !equality.Semantic.DeepEqual(metadata, metav1.ObjectMeta{}) {
		errs = append(errs, field.Forbidden(field.NewPath("metadata"), "must be empty"))
	}
	if (resource == nil) == (url == nil) {
		errs = append(errs, field.Invalid(field.NewPath("spec"), field.OmitValueType{}, "needs exactly one of resourceAttributes and nonResourceAttributes"))
	}
	if resource == nil {
		return errs
	}
	// A newer client may know more operators, and RBAC looks at no selector.
	if s, path := resource.LabelSelector, field.NewPath("spec", "resourceAttributes", "labelSelector"); s != nil {
		errs = append(errs, validateSelector(s.RawSelector, s.Requirements, path, func(r metav1.LabelSelectorRequirement, path *field.Path) field.ErrorList {
			return metav1validation.ValidateLabelSelectorRequirement(r, metav1validation.LabelSelectorValidationOptions{AllowUnknownOperatorInRequirement: true}, path)
		})...)
	}
	if s, path := resource.FieldSelector, field.NewPath("spec", "resourceAttributes", "fieldSelector"); s != nil {
		errs = append(errs, validateSelector(s.RawSelector, s.Requirements, path, func(r metav1.FieldSelectorRequirement, path *field.Path) field.ErrorList {
			return metav1validation.ValidateFieldSelectorRequirement(r, metav1validation.FieldSelectorValidationOptions{AllowUnknownOperatorInRequirement: true}, path)
		})...)
	}
	return errs
}

func validateSelector[R any](raw string, requirements []R, path *field.Path, validate func(R, *field.Path) field.ErrorList) field.ErrorList {
	if (raw == "") == (len(requirements) == 0) {
		return field.ErrorList{field.Invalid(path, field.OmitValueType{}, "needs exactly one of rawSelector and requirements")}
	}
	var errs field.ErrorList
	for i, requirement := range requirements {
		errs = append(errs, validate(requirement, path.Child("requirements").Index(i))...)
	}
	return errs
}
