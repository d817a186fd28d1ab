package kubectl

import (
	"context"
	"fmt"
	"maps"
	"slices"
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
	// MissingVerbs are those that the answerer needs and the user lacks.
	MissingVerbs []string `json:"missingVerbs,omitempty"`
	// Checks says of each open check why the user may not pass it. That is empty if they may.
	Checks map[string]string `json:"checks,omitempty"`

	// impersonated says that User was named with --as, and so is the one in question.
	impersonated bool
}

// A need is met by any one of its permissions, and is named after the first.
type need []authorizationv1.ResourceAttributes

func initializerNeeds(t target) []need {
	return []need{
		{{Verb: "get", Name: t.name}},
		{{Verb: "list"}},
		{{Verb: "watch"}},
		{{Verb: "patch", Name: t.name}, {Verb: "update", Name: t.name}},
		{{Verb: "initialize", Name: t.name}, {Verb: "update", Subresource: "initialize", Name: t.name}},
	}
}

func reviewNeeds(t target) []need {
	return []need{
		{{Verb: "get", Subresource: initialization.ReviewSubresource, Name: t.name}},
		{{Verb: "create", Subresource: initialization.ReviewSubresource, Name: t.name}},
	}
}

// access is for an object that waits.
func (c *cluster) access(ctx context.Context, s summary) (*access, error) {
	who, err := c.self(ctx)
	if err != nil {
		return nil, err
	}
	a, needs := &access{User: who.GetName(), impersonated: c.config.Impersonate.UserName != ""}, initializerNeeds(s.target)
	if s.atChecks() {
		a.Checks, needs = map[string]string{}, reviewNeeds(s.target)
	} else if s.State != nil {
		a.Subject = rules.MayTake(s.State.Pending[0], who, s.Namespace)
	}
	for _, check := range s.checks() {
		if check.Verdict == "" {
			a.Checks[check.Name] = s.obstacle(check, who, false, false)
			a.Subject = a.Subject || rules.MayAnswer(check, who, s.Namespace)
		}
	}
	if a.MissingVerbs, err = c.missingVerbs(ctx, s.target, needs); err != nil {
		return nil, err
	}
	return a, nil
}

func (c *cluster) self(ctx context.Context) (user.Info, error) {
	client, err := kubernetes.NewForConfig(c.config)
	if err != nil {
		return nil, err
	}
	self, err := client.AuthenticationV1().SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	if err != nil {
		return nil, err
	}
	return &user.DefaultInfo{Name: self.Status.UserInfo.Username, Groups: self.Status.UserInfo.Groups}, nil
}

func (c *cluster) missingVerbs(ctx context.Context, t target, needs []need) (missing []string, _ error) {
	client, err := kubernetes.NewForConfig(c.config)
	if err != nil {
		return nil, err
	}
	for _, need := range needs {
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
			missing = append(missing, need[0].Verb)
		}
	}
	return missing, nil
}

// obstacle says why an answer by the user to one of the object's checks would not count, or returns "".
// The server also refuses those who have sent a change after its requester, whom only it knows.
func (s summary) obstacle(check initialization.Check, who user.Info, rejects, override bool) string {
	name, hint := who.GetName(), ""
	if rules.IsAdministrator(who) && !rejects {
		hint = " (an administrator can use --override)"
	}
	switch {
	case check.Verdict != "" && !rejects:
		return fmt.Sprintf("check %s has passed already", check.Name)
	case override && !rules.IsAdministrator(who):
		return fmt.Sprintf("user %q may not override a check: only the group %s may", name, user.SystemPrivilegedGroup)
	case override:
	case len(check.Subjects) == 0:
		return fmt.Sprintf("check %s is not for people: the server calls it%s", check.Name, hint)
	case !rules.MayAnswer(check, who, s.Namespace):
		return fmt.Sprintf("user %q may not answer check %s, whose subjects are %s%s", name, check.Name, rules.ListSubjects(check.Step), hint)
	case name == s.creator():
		return fmt.Sprintf("user %q asked for this, so someone else must answer check %s%s", name, check.Name, hint)
	case !rejects && slices.Contains(check.By, name):
		return fmt.Sprintf("user %q has approved check %s already", name, check.Name)
	}
	return ""
}

// checkFindings says which of the open checks the user may answer.
func (a *access) checkFindings(t target) (findings []string) {
	if a == nil {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(a.Checks)) {
		switch why := a.Checks[name]; {
		case why != "":
			findings = append(findings, strings.ToUpper(why[:1])+why[1:]+".")
		case len(a.MissingVerbs) > 0:
			findings = append(findings, fmt.Sprintf("User %q is a subject of check %s, but lacks a role that grants %s on %s.", a.User, name, strings.Join(a.MissingVerbs, ", "), t.reviews()))
		default:
			findings = append(findings, fmt.Sprintf("User %q may answer check %s, with 'kubectl vestibule approve' or 'reject'.", a.User, name))
		}
	}
	return findings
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
