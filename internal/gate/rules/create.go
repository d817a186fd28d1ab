package rules

import (
	"slices"
	"strconv"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/vestibule/vestibule/initialization"
)

// Policy returns the step that a name stands for: its configured policy, or the defaults.
type Policy func(name string) (initialization.Step, error)

// CheckOutsider checks the annotation in a write to an object that is not pending. A token in it
// is an answer for an object that has been revealed or deleted since.
func CheckOutsider(answer *Answer) error {
	if answer.Token != "" {
		return conflict("annotation %s carries a token, so it answers for an object that is no longer pending; read the object again, or remove the annotation",
			initialization.Annotation)
	}
	return nil
}

// Choose returns the steps of a create whose creator lists them, in place of the configured ones.
func Choose(answer *Answer, configured []initialization.Step, creator user.Info, namespace string, policy Policy) ([]initialization.Step, error) {
	if err := CheckOutsider(answer); err != nil {
		return nil, err
	}
	if answer.Pending == nil {
		return nil, invalid(`it needs "pending": a list of initializers, or [] for none`)
	}
	if answer.Result != nil {
		return nil, invalid("a new object cannot have a result")
	}
	if err := checkNoRepeat(answer.Pending); err != nil {
		return nil, err
	}
	for _, step := range configured {
		if !slices.Contains(answer.Pending, step.Name) && !MayTake(step, creator, namespace) {
			return nil, forbidden("user %q cannot leave out initializer %q, whose subjects are %s", creator.GetName(), step.Name, ListSubjects(step))
		}
	}
	return resolve(answer.Pending, configured, policy)
}

// resolve turns names into steps. A name that known lacks is new, and takes its policy now.
func resolve(names []string, known []initialization.Step, policy Policy) ([]initialization.Step, error) {
	steps := make([]initialization.Step, len(names))
	for i, name := range names {
		if k := indexOf(known, name); k >= 0 {
			steps[i] = known[k]
			continue
		}
		err := checkNewName(name)
		if err == nil {
			steps[i], err = policy(name)
		}
		if err != nil {
			return nil, err
		}
	}
	return steps, nil
}

func indexOf(steps []initialization.Step, name string) int {
	return slices.IndexFunc(steps, func(s initialization.Step) bool { return s.Name == name })
}

// Origin is what the state keeps of the create.
type Origin struct {
	Creator    user.Info
	Version    string
	Explicit   bool
	Finalizers []string
	WithdrawAt time.Time
	Request    string
	// Nonce is random, and has no dot. Every token of the object is made from it.
	Nonce string
}

// Begin returns the state of a new object with at least one step.
func Begin(steps []initialization.Step, origin Origin, now time.Time) *initialization.State {
	creator := authenticationv1.UserInfo{Username: origin.Creator.GetName(), UID: origin.Creator.GetUID(), Groups: origin.Creator.GetGroups()}
	for key, values := range origin.Creator.GetExtra() {
		if creator.Extra == nil {
			creator.Extra = map[string]authenticationv1.ExtraValue{}
		}
		creator.Extra[key] = values
	}
	s := &initialization.State{
		Pending: steps, Token: origin.Nonce,
		Creator: creator, Version: origin.Version, Explicit: origin.Explicit, Finalizers: slices.Clone(origin.Finalizers),
		WithdrawAt: stamp(origin.WithdrawAt), Request: origin.Request,
	}
	startHead(s, now)
	return s
}

// IsCleanUp reports whether a finalizer is one that holds an object only until its reveal.
func IsCleanUp(finalizer string) bool {
	return strings.HasPrefix(finalizer, initialization.CleanupFinalizerPrefix)
}

// DropCleanUp removes those finalizers from obj.
func DropCleanUp(obj metav1.Object) {
	if finalizers := obj.GetFinalizers(); slices.ContainsFunc(finalizers, IsCleanUp) {
		// None must be nil, or a custom resource would keep an empty list.
		obj.SetFinalizers(append([]string(nil), slices.DeleteFunc(slices.Clone(finalizers), IsCleanUp)...))
	}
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

// startHead begins the turn of the step at the head, if there is one.
func startHead(s *initialization.State, now time.Time) {
	nonce, _, _ := strings.Cut(s.Token, ".")
	s.Token = nonce + "." + strconv.Itoa(len(s.Done))
	s.Message, s.Expired = "", false
	s.Started = stamp(now)
	if len(s.Pending) > 0 {
		s.Deadline = s.Started.Add(time.Duration(s.Pending[0].TimeoutSeconds) * time.Second)
	}
}

// stamp returns a time as the state stores it.
func stamp(t time.Time) time.Time { return t.UTC().Truncate(time.Millisecond) }
