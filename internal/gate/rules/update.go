package rules

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/codec/plaintext"
)

// A Write is the circumstances of an answer. The writer has the permission to initialize.
type Write struct {
	User user.Info
	// CompiledIn is set for the server's own initializers, which may finish several steps at once.
	CompiledIn bool
	Namespace  string
	// Deleting is set if the object has a deletion timestamp.
	Deleting bool
	Now      time.Time
	Policy   Policy
}

// Apply returns the state after an answer: old itself if nothing changes, and one
// without pending steps if the object is ready to be revealed.
func Apply(old *initialization.State, answer *Answer, w Write) (*initialization.State, error) {
	if answer.Token != "" && answer.Token != old.Token {
		return nil, conflict("the token in annotation %s is for another step or another object; this one now waits for initializer %q, so read it again",
			initialization.Annotation, old.Head())
	}
	moves := answer.Pending != nil && !slices.EqualFunc(answer.Pending, old.Pending, func(name string, s initialization.Step) bool { return name == s.Name })
	fails := answer.Result != nil && !equality.Semantic.DeepEqual(answer.Result, old.Result)
	reports := answer.Message != nil && plaintext.Line(*answer.Message) != old.Message
	switch {
	case answer.Pending == nil && answer.Result == nil && answer.Message == nil:
		return nil, invalid(`it needs "pending", "result" or "message"; to finish the last step, write "pending":[]`)
	case !moves && !fails && !reports:
		return old, nil
	case (moves || fails) && answer.Token == "":
		return nil, conflict("a change of pending or result must echo the token in annotation %s; read the object, edit the annotation and write it back",
			initialization.Annotation)
	}
	if err := checkTurn(old, w); err != nil {
		return nil, err
	}
	if fails {
		return reject(old, answer.Result)
	}

	next := *old
	if reports {
		next.Message = plaintext.Line(*answer.Message)
	}
	if moves {
		if err := move(&next, answer.Pending, w); err != nil {
			return nil, err
		}
	}
	return &next, nil
}

// checkTurn checks that the head's turn is still open, and open to the writer.
func checkTurn(s *initialization.State, w Write) error {
	head := s.Pending[0]
	switch {
	case !w.CompiledIn && !MayTake(head, w.User, w.Namespace):
		return forbidden("user %q cannot answer for initializer %q, whose subjects are %s", w.User.GetName(), head.Name, ListSubjects(head))
	case s.Result != nil:
		return conflict("the object has failed, and that is final: %s", s.Result.Message)
	case w.Deleting:
		return conflict("the object is being deleted, and will never be revealed")
	case s.Expired || !w.Now.Before(s.Deadline):
		return conflict("the turn of initializer %q ended at %s", head.Name, s.Deadline.Format(time.RFC3339))
	case withdrawnBy(s, w.Now):
		return conflict("the object is withdrawn, because its name was generated and its creator has stopped waiting")
	}
	return nil
}

// CheckEdit checks that the writer may edit the object during the head's turn. An object that will
// never be revealed is open to all who may initialize, so that each can drop its finalizer.
func CheckEdit(s *initialization.State, w Write) error {
	if s == nil || s.Result != nil || w.Deleting || w.CompiledIn || MayTake(s.Pending[0], w.User, w.Namespace) {
		return nil
	}
	return forbidden("user %q cannot edit it during the turn of initializer %q, whose subjects are %s", w.User.GetName(), s.Head(), ListSubjects(s.Pending[0]))
}

// move gives s the list of names, which may lack the head and have new names after it.
func move(s *initialization.State, names []string, w Write) error {
	if err := checkNoRepeat(names); err != nil {
		return err
	}
	var kept []string
	for _, name := range names {
		if isDone(s, name) {
			return invalid("initializer %q has finished, and cannot run again", name)
		}
		if indexOf(s.Pending, name) >= 0 {
			kept = append(kept, name)
		}
	}
	finished := len(s.Pending) - len(kept)
	for i, step := range s.Pending {
		if !slices.Contains(kept, step.Name) && i > 0 && (i >= finished || !w.CompiledIn) {
			return invalid("it is the turn of initializer %q, so %q cannot be removed yet", s.Head(), step.Name)
		}
	}
	for i, name := range kept {
		if name != s.Pending[finished+i].Name {
			return invalid("the pending initializers cannot be reordered")
		}
	}
	if finished == 0 && names[0] != s.Head() {
		return invalid("a new initializer goes after %q, whose turn it is", s.Head())
	}
	if total := len(s.Done) + finished + len(names); total > initialization.MaxSteps {
		return invalid("the object would have %d steps, and the limit is %d", total, initialization.MaxSteps)
	}
	steps, err := resolve(names, s.Pending, w.Policy)
	if err != nil {
		return err
	}
	finish(s, finished, steps, false, w.Now)
	return nil
}

// finish records the first n steps of s as done, and leaves the rest pending.
func finish(s *initialization.State, n int, rest []initialization.Step, skipped bool, now time.Time) {
	s.Done = slices.Clip(s.Done)
	for _, step := range s.Pending[:n] {
		s.Done = append(s.Done, initialization.DoneStep{Name: step.Name, Started: s.Started, Finished: stamp(now), Skipped: skipped})
	}
	s.Pending = rest
	if n > 0 {
		startHead(s, now)
	}
}

func isDone(s *initialization.State, name string) bool {
	return slices.ContainsFunc(s.Done, func(d initialization.DoneStep) bool { return d.Name == name })
}

// Extend gives a state without pending steps those of matching that have not run.
func Extend(s *initialization.State, matching []initialization.Step, now time.Time) (*initialization.State, error) {
	next := *s
	next.Pending = slices.DeleteFunc(slices.Clone(matching), func(step initialization.Step) bool { return isDone(s, step.Name) })
	if total := len(next.Done) + len(next.Pending); total > initialization.MaxSteps {
		return nil, forbidden("the finished object matches further initializers, for %d steps in all, and the limit is %d", total, initialization.MaxSteps)
	}
	startHead(&next, now)
	return &next, nil
}
