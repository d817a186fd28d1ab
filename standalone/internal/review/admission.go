package review

import (
	"context"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apiserver/pkg/admission"
)

// Exempt keeps reviews from an admission chain. They store nothing, and
// a policy or webhook for every resource would otherwise break kubectl auth.
func Exempt(chain ...admission.Interface) admission.Interface {
	return exempt{admission.NewChainHandler(chain...)}
}

type mutatorValidator interface {
	admission.MutationInterface
	admission.ValidationInterface
}

type exempt struct{ mutatorValidator }

func (e exempt) Admit(ctx context.Context, a admission.Attributes, o admission.ObjectInterfaces) error {
	if isReview(a) {
		return nil
	}
	return e.mutatorValidator.Admit(ctx, a, o)
}

func (e exempt) Validate(ctx context.Context, a admission.Attributes, o admission.ObjectInterfaces) error {
	if isReview(a) {
		return nil
	}
	return e.mutatorValidator.Validate(ctx, a, o)
}

func isReview(a admission.Attributes) bool {
	group := a.GetResource().Group
	return group == authenticationv1.GroupName || group == authorizationv1.GroupName
}
