package review

import (
	"context"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"github.com/vestibule/vestibule/standalone/internal/rbac"
	"github.com/vestibule/vestibule/standalone/internal/store"
)

// AuthorizationGroup returns authorization.k8s.io, which tells what roles allows.
func AuthorizationGroup(roles *rbac.Authorizer) store.Group {
	a := access{roles}
	return store.Group{Version: authorizationv1.SchemeGroupVersion, Resources: []store.Declaration{
		review[*authorizationv1.SubjectAccessReview]{"subjectaccessreviews", &authorizationv1.SubjectAccessReview{}, a.ofSubject},
		review[*authorizationv1.SelfSubjectAccessReview]{"selfsubjectaccessreviews", &authorizationv1.SelfSubjectAccessReview{}, a.ofSelf},
		review[*authorizationv1.SelfSubjectRulesReview]{"selfsubjectrulesreviews", &authorizationv1.SelfSubjectRulesReview{}, a.rules},
	}}
}

type access struct{ roles *rbac.Authorizer }

func (a access) ofSubject(ctx context.Context, _ user.Info, r *authorizationv1.SubjectAccessReview) (err error) {
	errs := validateQuestion(r.ObjectMeta, r.Spec.ResourceAttributes, r.Spec.NonResourceAttributes)
	if r.Spec.User == "" && len(r.Spec.Groups) == 0 {
		errs = append(errs, field.Required(field.NewPath("spec", "user"), "the review needs a user or groups"))
	}
	if len(errs) > 0 {
		return apierrors.NewInvalid(schema.GroupKind{Group: authorizationv1.GroupName, Kind: "SubjectAccessReview"}, "", errs)
	}
	r.Status, err = a.decide(ctx, &user.DefaultInfo{Name: r.Spec.User, Groups: r.Spec.Groups}, r.Spec.ResourceAttributes, r.Spec.NonResourceAttributes)
	return err
}

func (a access) ofSelf(ctx context.Context, u user.Info, r *authorizationv1.SelfSubjectAccessReview) (err error) {
	if errs := validateQuestion(r.ObjectMeta, r.Spec.ResourceAttributes, r.Spec.NonResourceAttributes); len(errs) > 0 {
		return apierrors.NewInvalid(schema.GroupKind{Group: authorizationv1.GroupName, Kind: "SelfSubjectAccessReview"}, "", errs)
	}
	r.Status, err = a.decide(ctx, u, r.Spec.ResourceAttributes, r.Spec.NonResourceAttributes)
	return err
}

func (a access) decide(ctx context.Context, u user.Info, resource *authorizationv1.ResourceAttributes, url *authorizationv1.NonResourceAttributes) (authorizationv1.SubjectAccessReviewStatus, error) {
	var attributes authorizer.AttributesRecord
	if url != nil {
		attributes = authorizer.AttributesRecord{User: u, Verb: url.Verb, Path: url.Path}
	} else {
		attributes = authorizer.AttributesRecord{
			User: u, Verb: resource.Verb, ResourceRequest: true, APIGroup: resource.Group, APIVersion: resource.Version,
			Resource: resource.Resource, Subresource: resource.Subresource, Namespace: resource.Namespace, Name: resource.Name,
		}
	}
	decision, reason, err := a.roles.Authorize(ctx, attributes)
	return authorizationv1.SubjectAccessReviewStatus{Allowed: decision == authorizer.DecisionAllow, Reason: reason}, err
}

func (a access) rules(_ context.Context, u user.Info, r *authorizationv1.SelfSubjectRulesReview) error {
	if r.Spec.Namespace == "" {
		return apierrors.NewBadRequest("the review needs spec.namespace")
	}
	rules := a.roles.Rules(u, r.Spec.Namespace)
	*r = authorizationv1.SelfSubjectRulesReview{}
	for _, rule := range rules {
		if len(rule.NonResourceURLs) > 0 {
			r.Status.NonResourceRules = append(r.Status.NonResourceRules, authorizationv1.NonResourceRule{Verbs: rule.Verbs, NonResourceURLs: rule.NonResourceURLs})
			continue
		}
		r.Status.ResourceRules = append(r.Status.ResourceRules, authorizationv1.ResourceRule{
			Verbs: rule.Verbs, APIGroups: rule.APIGroups, Resources: rule.Resources, ResourceNames: rule.ResourceNames,
		})
	}
	return nil
}
