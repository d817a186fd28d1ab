package rules

import (
	"cmp"
	"slices"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/vestibule/vestibule/initialization"
)

// Create is a new object, as the mutators have left it.
type Create struct {
	Writer
	Resource  schema.GroupVersionResource
	Namespace string
	// Sent is the marks that the creator sent. An annotation is its own list of steps.
	Sent Marks
	// MirrorPod is set for a Pod with the annotation of a mirror pod.
	MirrorPod bool
	// Hideable is set if the resource's storage is ours.
	Hideable bool
	// Match returns the configured steps.
	Match  func() ([]initialization.Step, error)
	Policy Policy
	// Origin is called only for an object that will be pending.
	Origin func() Origin
}

// Origin is what the state keeps of a create.
type Origin struct {
	Finalizers []string
	// WithdrawAt is set for a held create with a generated name, and Request and RetryAt for any other that is held.
	WithdrawAt, RetryAt time.Time
	Request             string
	// Nonce is random, and has no dot. Every token of the object is made from it.
	Nonce string
}

func (c Create) decide(_ Object, now time.Time) (Decision, error) {
	if c.Sent.HasAnnotation {
		return c.decideOwnList(now)
	}
	if c.MirrorPod && slices.Contains(c.User.GetGroups(), user.NodesGroup) { // A node records a pod that it runs already.
		return Bypass{Why: "all: a node's mirror pod"}, nil
	}
	steps, err := c.Match()
	if err != nil || len(steps) == 0 {
		return Leave{}, err
	}
	return c.hold(steps, nil, now)
}

// decideOwnList decides a create whose creator lists its steps, in place of the configured ones.
func (c Create) decideOwnList(now time.Time) (Decision, error) {
	if permitted, err := c.MayInitialize(); err != nil {
		return nil, err
	} else if !permitted {
		return nil, forbidden("a create with annotation %s needs %s, which user %q lacks; remove the annotation",
			initialization.Annotation, Permission(c.Resource.GroupResource()), c.User.GetName())
	}
	answer, err := parseOutsider(c.Sent.Annotation)
	switch {
	case err != nil:
		return nil, err
	case answer.Pending == nil:
		return nil, invalid(`it needs "pending": a list of initializers, or [] for none`)
	case answer.Result != nil:
		return nil, invalid("a new object cannot have a result")
	}
	if err := checkNoRepeat(answer.Pending); err != nil {
		return nil, err
	}

	configured, err := c.Match()
	// An administrator passes every step's subjects, and so can bypass even a configuration that is broken.
	if err != nil && (len(answer.Pending) > 0 || !IsAdministrator(c.User)) {
		return nil, err
	}
	var leftOut []string
	for _, step := range configured {
		if slices.Contains(answer.Pending, step.Name) {
			continue
		}
		if !MayTake(step, c.User, c.Namespace) {
			return nil, forbidden("user %q cannot leave out initializer %q, whose subjects are %s", c.User.GetName(), step.Name, ListSubjects(step))
		}
		leftOut = append(leftOut, step.Name)
	}
	steps, err := resolve(answer.Pending, configured, c.Policy)
	switch {
	case err != nil:
		return nil, err
	case len(steps) == 0:
		return Bypass{Why: cmp.Or(strings.Join(leftOut, ","), "all")}, nil
	case !c.Hideable:
		return nil, forbidden("%s cannot wait for initializers, because it is not stored through this server's RESTOptionsGetter", c.Resource.GroupResource())
	}
	return c.hold(steps, leftOut, now)
}

func (c Create) hold(steps []initialization.Step, leftOut []string, now time.Time) (Decision, error) {
	s, err := c.begin(steps)
	if err != nil {
		return nil, err
	}
	startHead(s, now)
	marks, err := Object{}.marksFor(s)
	return Hold{Next{s, marks}, leftOut}, err
}

func (c Create) begin(steps []initialization.Step) (*initialization.State, error) {
	origin := c.Origin()
	if i := slices.IndexFunc(origin.Finalizers, IsCleanUp); i >= 0 {
		return nil, &Violation{metav1.StatusReasonInvalid, "only initializers may add a finalizer that begins with " + initialization.CleanupFinalizerPrefix + "; remove it",
			field.NewPath("metadata", "finalizers").Index(i)}
	}
	return &initialization.State{
		Format: 1, Pending: steps, Token: origin.Nonce, Creator: UserInfo(c.User), Version: c.Resource.Version, Explicit: c.Sent.HasAnnotation,
		Finalizers: slices.Clone(origin.Finalizers), WithdrawAt: asStored(origin.WithdrawAt), Request: origin.Request, RetryAt: asStored(origin.RetryAt),
	}, nil
}

// UserInfo returns a user as a state or a review has it.
func UserInfo(u user.Info) authenticationv1.UserInfo {
	info := authenticationv1.UserInfo{Username: u.GetName(), UID: u.GetUID(), Groups: u.GetGroups()}
	for key, values := range u.GetExtra() {
		if info.Extra == nil {
			info.Extra = map[string]authenticationv1.ExtraValue{}
		}
		info.Extra[key] = values
	}
	return info
}

// Creator returns the user who created the object.
func Creator(s *initialization.State) user.Info {
	creator := &user.DefaultInfo{Name: s.Creator.Username, UID: s.Creator.UID, Groups: s.Creator.Groups}
	for key, values := range s.Creator.Extra {
		if creator.Extra == nil {
			creator.Extra = map[string][]string{}
		}
		creator.Extra[key] = values
	}
	return creator
}
