package engine

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/vestibule/vestibule/initialization"
)

// object is the JSON that the server sent, with the little of its metadata that the engine reads.
// Only an initializer's own type decodes the rest. Nothing changes an object once it is made.
type object struct {
	metav1.TypeMeta
	metav1.ObjectMeta
	raw []byte
}

func parse(raw []byte) (*object, error) {
	var head struct {
		Metadata struct {
			Name              string            `json:"name"`
			Namespace         string            `json:"namespace"`
			UID               types.UID         `json:"uid"`
			ResourceVersion   string            `json:"resourceVersion"`
			DeletionTimestamp *metav1.Time      `json:"deletionTimestamp"`
			Labels            map[string]string `json:"labels"`
			Annotations       map[string]string `json:"annotations"`
			Finalizers        []string          `json:"finalizers"`
		} `json:"metadata"`
	}
	if err := utiljson.Unmarshal(raw, &head); err != nil {
		return nil, err
	}
	m := &head.Metadata
	return &object{raw: raw, ObjectMeta: metav1.ObjectMeta{
		Name: m.Name, Namespace: m.Namespace, UID: m.UID, ResourceVersion: m.ResourceVersion,
		DeletionTimestamp: m.DeletionTimestamp, Labels: m.Labels, Annotations: m.Annotations, Finalizers: m.Finalizers,
	}}, nil
}

func (o *object) DeepCopyObject() runtime.Object {
	return &object{TypeMeta: o.TypeMeta, ObjectMeta: *o.DeepCopy(), raw: slices.Clone(o.raw)}
}

func (o *object) call(state *initialization.State) Call {
	return Call{Namespace: o.Namespace, Name: o.Name, UID: o.UID, Creator: *state.Creator.DeepCopy()}
}

// content returns the JSON that a function gets: without the pending state and the clean-up finalizers, which the engine owns,
// and without managedFields, which is often most of an object and which a write may leave out.
// Labels and annotations are always there, so that a function can assign to them.
func (o *object) content() ([]byte, error) {
	doc, err := o.document()
	if err != nil {
		return nil, err
	}
	return doc.join(), nil
}

// document is content, opened.
func (o *object) document() (document, error) {
	doc, err := split(o.raw)
	if err != nil {
		return doc, err
	}
	delete(doc.metadata, "managedFields")
	doc.metadata.setMap("labels", without(o.Labels, initialization.Label))
	doc.metadata.setMap("annotations", without(o.Annotations, initialization.Annotation))
	delete(doc.metadata, "finalizers")
	return doc, doc.metadata.addToList("finalizers", slices.DeleteFunc(slices.Clone(o.Finalizers), isCleanupFinalizer))
}

func (o *object) cleanupFinalizers() []string {
	return slices.DeleteFunc(slices.Clone(o.Finalizers), func(f string) bool { return !isCleanupFinalizer(f) })
}

func isCleanupFinalizer(finalizer string) bool {
	return strings.HasPrefix(finalizer, initialization.CleanupFinalizerPrefix)
}

func without(values map[string]string, key string) map[string]string {
	rest := make(map[string]string, len(values))
	maps.Copy(rest, values)
	delete(rest, key)
	return rest
}

// skips reports whether the named step has timed out under Ignore, so that the object goes on without its work.
func (o *object) skips(name string) bool {
	state, _ := initialization.Read(o)
	return state != nil && (state.Expired && state.Head() == name ||
		slices.ContainsFunc(state.Done, func(step initialization.DoneStep) bool { return step.Skipped && step.Name == name }))
}

// waiting is an object that an initializer can still answer for.
type waiting struct {
	*object
	state *initialization.State
}

// asWaiting returns nil for an object that is revealed, has failed, is being deleted or has run out of time.
func asWaiting(o *object) (*waiting, error) {
	state, err := initialization.Read(o)
	if state == nil || state.Result != nil || state.Expired || o.DeletionTimestamp != nil {
		return nil, err
	}
	return &waiting{o, state}, nil
}

// sameStep reports whether other, which may be nil, is at the step that w is at.
func (w *waiting) sameStep(other *waiting) bool {
	return other != nil && other.UID == w.UID && other.state.Token == w.state.Token
}

// sameInput reports whether an answer for w also holds for other: nothing but progress has been written since.
func (w *waiting) sameInput(other *waiting) bool {
	sameName := func(a, b initialization.Step) bool { return a.Name == b.Name }
	if !w.sameStep(other) || !slices.EqualFunc(w.state.Pending, other.state.Pending, sameName) {
		return false
	}
	var docs [2]document
	for i, o := range []*object{w.object, other.object} {
		doc, err := o.document()
		if err != nil {
			return false
		}
		delete(doc.metadata, "resourceVersion")
		delete(doc.metadata, "generation") // some kinds count a change of annotations
		docs[i] = doc
	}
	return docs[0].equal(docs[1])
}

// answer returns the state that finishes the first steps of w. It has only what a client
// may write: the server restores the rest, and need not be made to read it.
func (w *waiting) answer(finished int) *initialization.State {
	state := &initialization.State{Token: w.state.Token, Pending: []initialization.Step{}}
	for _, step := range w.state.Pending[finished:] {
		state.Pending = append(state.Pending, initialization.Step{Name: step.Name})
	}
	return state
}

// stamp returns the metadata that carries state in a write to w.
func (w *waiting) stamp(state *initialization.State) (*metav1.ObjectMeta, error) {
	text, err := json.Marshal(state)
	return &metav1.ObjectMeta{
		Labels:      map[string]string{initialization.Label: w.state.Head()},
		Annotations: map[string]string{initialization.Annotation: string(text)},
	}, err
}
