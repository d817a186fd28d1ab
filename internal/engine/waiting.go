package engine

import (
	"encoding/json"
	"reflect"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/codec/metadata"
)

// waiting is an object that an initializer can still answer for.
type waiting struct {
	*object
	state *initialization.State
}

// asWaiting returns nil for an object that is nil or revealed, or whose stored state says that the turn is over.
// It passes no time: until the server acts on a deadline, nobody knows whether a clean-up is due.
func asWaiting(o *object) (*waiting, error) {
	if o == nil {
		return nil, nil
	}
	state, err := initialization.Read(o)
	if state == nil || state.CheckTurn(o.DeletionTimestamp != nil, time.Time{}) != nil {
		return nil, err
	}
	return &waiting{o, state}, nil
}

// parseWaiting returns nil for a reply that is anything but a waiting object.
func parseWaiting(data []byte) (w *waiting) {
	if o, err := parse(data); err == nil {
		w, _ = asWaiting(o)
	}
	return w
}

// sameStep reports whether both are at one step of one object. Either may be nil.
func (w *waiting) sameStep(other *waiting) bool {
	return w != nil && other != nil && other.UID == w.UID && other.state.Token == w.state.Token
}

// sameInput reports whether an answer for w also holds for other: nothing but progress has been written since.
func (w *waiting) sameInput(other *waiting) bool {
	sameName := func(a, b initialization.Step) bool { return a.Name == b.Name }
	if !w.sameStep(other) || !slices.EqualFunc(w.state.Pending, other.state.Pending, sameName) {
		return false
	}
	a, b := w.content(), other.content()
	a.ResourceVersion, a.Generation = b.ResourceVersion, b.Generation // some kinds count a change of annotations
	return equality.Semantic.DeepEqual(a.ObjectMeta, b.ObjectMeta) && reflect.DeepEqual(a.fields, b.fields)
}

// answer returns content with a state that finishes the first steps of w. The state has
// only what a client may write: the server restores the rest, and need not be made to read it.
func (w *waiting) answer(content *object, finished int) *object {
	state := initialization.State{Pending: []initialization.Step{}}
	for _, step := range w.state.Pending[finished:] {
		state.Pending = append(state.Pending, initialization.Step{Name: step.Name})
	}
	return w.withState(*content, state)
}

// withState returns o with state. The UID keeps a write of it from another object, and the token from a later step.
func (w *waiting) withState(o object, state initialization.State) *object {
	o.UID, state.Token = w.UID, w.state.Token
	text, _ := json.Marshal(state) // it has only strings
	metadata.SetLabel(&o, initialization.Label, w.state.Head())
	metadata.SetAnnotation(&o, initialization.Annotation, string(text))
	return &o
}

// replacement returns answer as the body of a write that replaces this very version of w, and keeps its clean-up finalizers.
func (w *waiting) replacement(answer object) []byte {
	answer.ResourceVersion = w.ResourceVersion
	for _, finalizer := range w.Finalizers {
		if isCleanupFinalizer(finalizer) {
			answer.addFinalizer(finalizer)
		}
	}
	return answer.encode()
}
