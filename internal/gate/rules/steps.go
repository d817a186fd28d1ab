package rules

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/codec/plaintext"
)

// Policy returns the step that a name stands for: its configured policy, or the defaults.
type Policy func(name string) (initialization.Step, error)

// move gives s the list of names, which may lack the head and have new names after it.
func (u Update) move(s *initialization.State, names []string, now time.Time) error {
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
		if !slices.Contains(kept, step.Name) && i > 0 && (i >= finished || u.Role != CompiledIn) {
			return invalid("it is the turn of initializer %q, so %q cannot be removed yet", s.Head(), step.Name)
		}
	}
	if !sameNames(kept, s.Pending[finished:]) {
		return invalid("the pending initializers cannot be reordered")
	}
	if finished == 0 && names[0] != s.Head() {
		return invalid("a new initializer goes after %q, whose turn it is", s.Head())
	}
	if total := len(s.Done) + finished + len(names); total > initialization.MaxSteps {
		return invalid("the object would have %d steps, and the limit is %d", total, initialization.MaxSteps)
	}
	steps, err := resolve(names, s.Pending, u.Policy)
	if err == nil {
		finish(s, finished, steps, false, now)
	}
	return err
}

// resolve turns names into steps. A name that known lacks is new, and takes its policy now.
func resolve(names []string, known []initialization.Step, policy Policy) (steps []initialization.Step, err error) {
	steps = make([]initialization.Step, len(names))
	for i, name := range names {
		if k := indexOf(known, name); k >= 0 {
			steps[i] = known[k]
		} else if err := initialization.CheckName(name); err != nil {
			return nil, invalid("%q is not an initializer's name: %v", plaintext.Cut(name, 100), err)
		} else if steps[i], err = policy(name); err != nil {
			return nil, err
		}
	}
	return steps, nil
}

// finish records the first n steps of s as done, and leaves the rest pending.
func finish(s *initialization.State, n int, rest []initialization.Step, skipped bool, now time.Time) {
	s.Done = slices.Clip(s.Done)
	for _, step := range s.Pending[:n] {
		s.Done = append(s.Done, initialization.DoneStep{Name: step.Name, Started: s.Started, Finished: asStored(now), Skipped: skipped})
	}
	if s.Pending = rest; n > 0 {
		startHead(s, now)
	}
}

// TurnUID returns the token that a pending step has, or will have, in its turn.
func TurnUID(s *initialization.State, index int) types.UID {
	nonce, _, _ := strings.Cut(s.Token, ".")
	return types.UID(nonce + "." + strconv.Itoa(len(s.Done)+index))
}

// Finishing returns the marks that the server sends in order to finish the first n steps at once.
func Finishing(s *initialization.State, n int) (Marks, error) {
	text, err := json.Marshal(initialization.State{Token: s.Token, Pending: s.Pending[n:]})
	return Marks{Label: s.Head(), Annotation: string(text), HasLabel: true, HasAnnotation: true}, err
}

// startHead begins the turn of the step at the head, if there is one.
func startHead(s *initialization.State, now time.Time) {
	s.Token = string(TurnUID(s, 0))
	s.Message, s.Expired, s.Started = "", false, asStored(now)
	if len(s.Pending) > 0 {
		s.Deadline = s.Started.Add(timeoutOf(s.Pending[0]))
	}
}

func asStored(t time.Time) time.Time { return t.UTC().Truncate(time.Millisecond) }

func checkNoRepeat(names []string) error {
	for i, name := range names {
		if slices.Contains(names[:i], name) {
			return invalid("it lists %q twice", plaintext.Cut(name, 100))
		}
	}
	return nil
}

func sameNames(names []string, steps []initialization.Step) bool {
	return slices.EqualFunc(names, steps, func(name string, s initialization.Step) bool { return name == s.Name })
}

func indexOf(steps []initialization.Step, name string) int {
	return slices.IndexFunc(steps, func(s initialization.Step) bool { return s.Name == name })
}

func isDone(s *initialization.State, name string) bool {
	return slices.ContainsFunc(s.Done, func(d initialization.DoneStep) bool { return d.Name == name })
}
