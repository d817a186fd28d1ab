package crd

import (
	"context"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/admission"
)

// ReservedGroups refuses a CRD in one of the groups that the server has compiled in.
// Such a CRD could never be reached, and deleting it would delete the objects whose keys it shares.
type ReservedGroups sets.Set[string]

var _ admission.ValidationInterface = ReservedGroups{}

// Handles implements admission.Interface. A CRD's group is immutable.
func (ReservedGroups) Handles(operation admission.Operation) bool {
	return operation == admission.Create
}

// Validate implements admission.ValidationInterface.
func (r ReservedGroups) Validate(_ context.Context, a admission.Attributes, _ admission.ObjectInterfaces) error {
	crd, ok := a.GetObject().(*apiextensions.CustomResourceDefinition)
	if !ok || !sets.Set[string](r).Has(crd.Spec.Group) {
		return nil
	}
	return apierrors.NewInvalid(a.GetKind().GroupKind(), crd.Name, field.ErrorList{
		field.Invalid(field.NewPath("spec", "group"), crd.Spec.Group, "the server itself serves this group; choose another"),
	})
}
