package kubectl

import (
	"context"
	"fmt"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/gate/rules"
)

// access is what keeps the user from taking a step.
type access struct {
	User string `json:"user"`
	// Subject is false if the step has subjects and the user is none of them.
	Subject bool `json:"subject"`
	// MissingVerbs are those that an initializer needs and the user lacks.
	MissingVerbs []string `json:"missingVerbs,omitempty"`

	// impersonated says that User was named with --as, and so is the one in question.
	impersonated bool
}

func (c *cluster) access(ctx context.Context, t target, step initialization.Step) (*access, error) {
	client, err := kubernetes.NewForConfig(c.config)
	if err != nil {
		return nil, err
	}
	self, err := client.AuthenticationV1().SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	if err != nil {
		return nil, err
	}
	who := &user.DefaultInfo{Name: self.Status.UserInfo.Username, Groups: self.Status.UserInfo.Groups}
	a := &access{User: who.Name, Subject: rules.MayTake(step, who, t.namespace), impersonated: c.config.Impersonate.UserName != ""}

	// Each need is met by any one of its permissions, and is named after the first.
	for _, need := range [][]authorizationv1.ResourceAttributes{
		{{Verb: "get", Name: t.name}},
		{{Verb: "list"}},
		{{Verb: "watch"}},
		{{Verb: "patch", Name: t.name}, {Verb: "update", Name: t.name}},
		{{Verb: "initialize", Name: t.name}, {Verb: "update", Subresource: "initialize", Name: t.name}},
	} {
		met := false
		for _, attributes := range need {
			attributes.Group, attributes.Version, attributes.Resource, attributes.Namespace = t.Group, t.Version, t.Resource, t.namespace
			review, err := client.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, &authorizationv1.SelfSubjectAccessReview{
				Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &attributes},
			}, metav1.CreateOptions{})
			if err != nil {
				return nil, err
			}
			if met = review.Status.Allowed; met {
				break
			}
		}
		if !met {
			a.MissingVerbs = append(a.MissingVerbs, need[0].Verb)
		}
	}
	return a, nil
}

// explainsTheWait reports whether the user in question could not have answered.
func (a *access) explainsTheWait() bool {
	return a != nil && a.impersonated && (!a.Subject || len(a.MissingVerbs) > 0)
}

func (a *access) findings(t target, step initialization.Step) (findings []string) {
	if a == nil {
		return nil
	}
	if !a.Subject {
		findings = append(findings, fmt.Sprintf("User %q may not take this step: its subjects are %s.", a.User, rules.ListSubjects(step)))
		if a.impersonated {
			findings = append(findings, "If that is a mistake, correct the InitializerConfiguration. This object keeps the old subjects: delete it and create it again.")
		}
	}
	if len(a.MissingVerbs) > 0 {
		findings = append(findings, fmt.Sprintf("User %q lacks a role that grants %s on %s.", a.User, strings.Join(a.MissingVerbs, ", "), t.GroupResource()))
	}
	if len(findings) == 0 {
		findings = append(findings, fmt.Sprintf("User %q may take this step.", a.User))
	}
	if !a.impersonated {
		findings = append(findings, "To check the initializer's access, add --as with the user that it runs as.")
	}
	return findings
}

// getToDescribe falls back on the caller's own credentials if the user named with --as
// may not get the object: an initializer that has no role at all must be diagnosed too.
func (c *cluster) getToDescribe(ctx context.Context, t target) (description, error) {
	d, err := inspect(ctx, c.config, t)
	if !apierrors.IsForbidden(err) || c.config.Impersonate.UserName == "" {
		return d, err
	}
	own := rest.CopyConfig(c.config)
	own.Impersonate = rest.ImpersonationConfig{}
	return inspect(ctx, own, t)
}
