package rules

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/user"
	"pgregory.net/rapid"

	"github.com/vestibule/vestibule/initialization"
)

// Outside CI each run has a new seed, which a failure prints. The flags -rapid.seed and -rapid.checks are parsed later, and choose other runs.
func TestMain(m *testing.M) {
	seed := "1"
	if os.Getenv("CI") == "" {
		seed = fmt.Sprint(rand.Uint32())
	}
	fmt.Println("-rapid.seed=" + seed)
	if err := errors.Join(flag.Set("rapid.seed", seed), flag.Set("rapid.checks", "2000")); err != nil {
		log.Fatal(err)
	}
	m.Run()
}

var policies = map[string]initialization.Step{
	a: {Name: a, TimeoutSeconds: 10, FailurePolicy: admissionregistrationv1.Fail},
	b: {Name: b, TimeoutSeconds: 20, FailurePolicy: admissionregistrationv1.Ignore},
	c: {Name: c, TimeoutSeconds: 30, FailurePolicy: admissionregistrationv1.Fail, Subjects: []rbacv1.Subject{{Kind: "User", Name: "bob"}}},
	d: {Name: d, TimeoutSeconds: 5, FailurePolicy: admissionregistrationv1.Ignore},
}

func policy(name string) (initialization.Step, error) { return policies[name], nil }

// A slot is one name in storage, under which objects come and go.
type slot struct {
	now   time.Time
	meta  *metav1.ObjectMeta
	state *initialization.State
	// turns holds every turn that any object has had, and the last is the current one.
	turns []turn

	// The model: the steps that the object owes, and whether it can still be revealed.
	owed   []string
	doomed bool
}

type turn struct {
	token    string
	list     []string
	deadline time.Time
}

func TestRandomLives(t *testing.T) {
	ends := map[string]int{}
	rapid.Check(t, func(t *rapid.T) {
		s := &slot{now: epoch}
		t.Repeat(map[string]func(*rapid.T){
			"create": s.create, "answer": s.answer, "answer again": s.answer, "delete": s.delete,
			"reap": func(t *rapid.T) { s.reap(t) },
			"wait": func(t *rapid.T) {
				s.now = s.now.Add(time.Duration(rapid.IntRange(0, 40).Draw(t, "seconds")) * time.Second)
			},
		})

		// Left alone, the object ends within the sum of the timeouts and the finalizers' time.
		limit := s.now.Add(65*time.Second + Grace)
		for chores := 0; s.state != nil; chores++ {
			if due := s.reap(t); due.After(s.now) {
				s.now = due
			}
			if chores > 20 || s.now.After(limit) {
				t.Fatalf("it is still pending at %v: %+v", s.now, s.state)
			}
		}
		ends[fmt.Sprintf("revealed: %t", s.meta != nil)]++
	})
	equal(t, fmt.Sprint("the kinds of end among ", ends), 2, len(ends))
}

func (s *slot) create(t *rapid.T) {
	if s.state != nil {
		t.Skip("the name is taken")
	}
	s.owed = rapid.SliceOfNDistinct(rapid.SampledFrom([]string{a, b, c, d}), 1, 3, rapid.ID).Draw(t, "steps")
	s.meta, s.doomed = &metav1.ObjectMeta{}, false
	if rapid.Bool().Draw(t, "with a finalizer") {
		s.meta.Finalizers = []string{"creator"}
	}
	steps, _ := resolve(s.owed, nil, policy)
	s.begin(t, beginAt(steps, Origin{Finalizers: s.meta.Finalizers, Nonce: fmt.Sprint(len(s.turns))}, s.now))
}

// begin stores the state with which a turn starts, or the object is revealed.
func (s *slot) begin(t *rapid.T, next *initialization.State) {
	if s.doomed {
		t.Fatalf("a failed or deleted object went on: %+v", next)
	}
	s.store(t, next)
	if s.state == nil {
		return
	}
	if slices.ContainsFunc(s.turns, func(old turn) bool { return old.token == next.Token }) {
		t.Fatalf("the token %s is used again", next.Token)
	}
	s.turns = append(s.turns, turn{next.Token, s.owed, s.now.Add(time.Duration(policies[s.owed[0]].TimeoutSeconds) * time.Second)})
}

func (s *slot) store(t *rapid.T, next *initialization.State) {
	if !slices.Equal(pending(next), s.owed) {
		t.Fatalf("the object waits for %v, and owes %v", pending(next), s.owed)
	}
	if s.state != nil && s.state.Result != nil && !cmp.Equal(s.state.Result, next.Result) {
		t.Fatalf("the result was not final: %+v", next.Result)
	}
	s.state = stored(t, next)
}

func (s *slot) answer(t *rapid.T) {
	if len(s.turns) == 0 {
		t.Skip("there is nothing to answer")
	}
	age := rapid.IntRange(0, min(3, len(s.turns)-1)).Draw(t, "turns ago")
	seen, writer := s.turns[len(s.turns)-1-age], rapid.SampledFrom([]user.Info{bob, alice}).Draw(t, "writer")
	answer := answer{Token: seen.token, Pending: seen.list[1:]}
	kind := rapid.SampledFrom([]string{"finish", "any list", "reject"}).Draw(t, "kind")
	switch kind {
	case "any list":
		answer.Pending = append([]string{}, rapid.SliceOfN(rapid.SampledFrom([]string{a, b, c, d}), 0, 4).Draw(t, "list")...)
	case "reject":
		answer.Result = &metav1.Status{Message: "no"}
	}
	next, err := send(s.object(), annotation(answer.Token, answer.Pending, answer.Result), writer, policy, s.now)
	if s.state == nil {
		if err == nil {
			t.Fatal("an answer for an object that is not pending was let through")
		}
		return
	}

	open := age == 0 && !s.doomed && s.now.Before(seen.deadline) && (s.owed[0] != c || writer == bob)
	switch {
	case err != nil && open && kind != "any list":
		t.Fatalf("a good answer was refused: %v", err)
	case err != nil || next == s.state:
		return
	case !open:
		t.Fatalf("an answer out of turn was taken: %+v", next)
	case kind == "reject":
		s.doomed = true
		s.store(t, next)
		return
	}

	finished := !slices.Contains(answer.Pending, s.owed[0])
	kept := slices.DeleteFunc(slices.Clone(answer.Pending), func(name string) bool { return !slices.Contains(s.owed[1:], name) })
	if !slices.Equal(kept, s.owed[1:]) || !finished && answer.Pending[0] != s.owed[0] {
		t.Fatalf("%v was taken in place of %v", answer.Pending, s.owed)
	}
	s.owed = answer.Pending
	if rapid.Bool().Draw(t, "adds a finalizer") {
		s.meta.Finalizers = append(s.meta.Finalizers, "initializer")
	}
	if finished {
		s.begin(t, next)
	} else {
		s.turns[len(s.turns)-1].list = s.owed
		s.store(t, next)
	}
}

func (s *slot) delete(*rapid.T) {
	switch s.doomed = true; {
	case s.state == nil || len(s.meta.Finalizers) == 0:
		s.meta, s.state = nil, nil
	case s.meta.DeletionTimestamp == nil:
		s.meta.DeletionTimestamp = &metav1.Time{Time: s.now}
	}
}

// reap does the next chore if that is due, and returns when it is.
func (s *slot) reap(t *rapid.T) time.Time {
	if s.state == nil {
		return time.Time{}
	}
	due, _ := s.object().Due()
	decision, err := Decide(s.object(), Tick{}, s.now)
	if err != nil {
		t.Fatal(err)
	}
	overdue, ignore := !s.now.Before(s.turns[len(s.turns)-1].deadline), policies[s.owed[0]].FailurePolicy == admissionregistrationv1.Ignore
	var calledFor bool
	switch d := decision.(type) {
	case Leave:
		calledFor = due.After(s.now)
	case Fail:
		calledFor, s.doomed = overdue && !ignore, true
		s.store(t, d.State)
	case Advance:
		calledFor = overdue && ignore
		s.store(t, d.State)
	case Skip:
		calledFor = overdue && ignore
		next, err := skip(s.object(), s.state.Token, s.now)
		if err != nil {
			t.Fatal(err)
		}
		s.owed = s.owed[1:]
		s.begin(t, next)
	case Release:
		calledFor, s.meta.Finalizers = s.doomed, d.Finalizers
	case Delete:
		calledFor = s.doomed
		s.delete(t)
	}
	if !calledFor {
		t.Fatalf("%T is not called for at %v: %+v", decision, s.now, s.state)
	}
	return due
}

func (s *slot) object() Object {
	if s.state == nil {
		return Object{}
	}
	o := objectWith(s.state)
	o.Finalizers, o.Deleted = s.meta.Finalizers, s.meta.DeletionTimestamp
	return o
}
