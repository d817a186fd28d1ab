package rules

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/vestibule/vestibule/initialization"
)

const a, b, c, d = "a.example.com", "b.example.com", "c.example.com", "d.example.com"

var (
	epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	alice = &user.DefaultInfo{Name: "alice"}
	bob   = &user.DefaultInfo{Name: "bob"}
	admin = &user.DefaultInfo{Name: "root", Groups: []string{user.SystemPrivilegedGroup}}
)

func defaults(name string) (initialization.Step, error) {
	return initialization.Step{Name: name, TimeoutSeconds: 60, FailurePolicy: admissionregistrationv1.Fail}, nil
}

func begin(names ...string) *initialization.State {
	steps, _ := resolve(names, nil, defaults)
	return beginAt(steps, Origin{Nonce: "nonce"}, epoch)
}

func beginAt(steps []initialization.Step, origin Origin, now time.Time) *initialization.State {
	held, _ := Decide(Object{}, Create{
		Writer: Writer{User: alice}, Match: func() ([]initialization.Step, error) { return steps, nil }, Origin: func() Origin { return origin },
	}, now)
	return held.After().State
}

// send decides an update with the annotation, by a user who may initialize.
func send(o Object, annotation string, writer user.Info, policy Policy, now time.Time) (*initialization.State, error) {
	update := Update{Sent: Marks{Annotation: annotation, HasAnnotation: true}, Policy: policy}
	update.User, update.MayInitialize = writer, func() (bool, error) { return true, nil }
	d, err := Decide(o, update, now)
	if err != nil {
		return nil, err
	}
	return d.After().State, nil
}

func objectWith(s *initialization.State) Object {
	marks, _ := Object{}.marksFor(s)
	return Object{Marks: marks, State: s}
}

// annotation returns an answer as a client writes it.
func annotation(token string, names []string, result *metav1.Status) string {
	s := initialization.State{Token: token, Pending: []initialization.Step{}, Result: result}
	for _, name := range names {
		s.Pending = append(s.Pending, initialization.Step{Name: name})
	}
	text, _ := json.Marshal(s)
	return string(text)
}

func pending(s *initialization.State) (names []string) {
	for _, step := range s.Pending {
		names = append(names, step.Name)
	}
	return names
}

func numbered(n int) (names []string) {
	for i := range n {
		names = append(names, fmt.Sprintf("s%d.example.com", i))
	}
	return names
}

func equal[T any](t *testing.T, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// refused checks that err is the violation "Reason: part of the message", or nil for "". It reports whether there is one.
func refused(t *testing.T, err error, want string) bool {
	t.Helper()
	reason, part, _ := strings.Cut(want, ": ")
	violation, ok := errors.AsType[*Violation](err)
	if ok != (want != "") || !ok && err != nil || ok && (violation.Reason != metav1.StatusReason(reason) || !strings.Contains(violation.Message, part)) {
		t.Fatalf("got %#v, want %q", err, want)
	}
	return ok
}

func subjects(kind, namespace, name string) initialization.Step {
	step, _ := defaults(a)
	step.Subjects = []rbacv1.Subject{{Kind: kind, Namespace: namespace, Name: name}}
	return step
}

func TestMayTake(t *testing.T) {
	account := &user.DefaultInfo{Name: "system:serviceaccount:shop:scanner"}
	for name, test := range map[string]struct {
		step      initialization.Step
		user      user.Info
		namespace string
		want      bool
	}{
		"no subjects":                       {initialization.Step{}, alice, "", true},
		"the user":                          {subjects("User", "", "alice"), alice, "", true},
		"another user":                      {subjects("User", "", "alice"), bob, "", false},
		"an administrator":                  {subjects("User", "", "alice"), admin, "", true},
		"the group":                         {subjects("Group", "", "ops"), &user.DefaultInfo{Groups: []string{"ops"}}, "", true},
		"a user named like the group":       {subjects("Group", "", "alice"), alice, "", false},
		"the account":                       {subjects("ServiceAccount", "shop", "scanner"), account, "other", true},
		"an account in another namespace":   {subjects("ServiceAccount", "other", "scanner"), account, "shop", false},
		"an account beside the object":      {subjects("ServiceAccount", "", "scanner"), account, "shop", true},
		"an account beside a cluster's one": {subjects("ServiceAccount", "", "scanner"), account, "", false},
	} {
		equal(t, name, test.want, MayTake(test.step, test.user, test.namespace))
	}
}
