package explain

import (
	"bytes"
	"encoding/json"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/vestibule/vestibule/internal/inspect/explain/explanation"
	"github.com/vestibule/vestibule/internal/inspect/explain/fields"
)

// known holds what the caller has seen anyway. Nothing else is shown: not what
// one plugin added and another took away, nor what was added to a refused object.
type known struct {
	shapes sets.Set[string]
	fields sets.Set[fields.Field]
}

func knownFrom(documents ...[]byte) known {
	k := known{shapes: sets.New[string](), fields: sets.New[fields.Field]()}
	for _, document := range documents {
		for _, field := range fields.Of(document).Fields {
			k.shapes.Insert(field.Shape)
			k.fields.Insert(field)
		}
	}
	return k
}

func (k known) value(field fields.Field) *explanation.Value {
	switch {
	case field == fields.Field{}:
		return nil
	case k.fields.Has(field):
		return &explanation.Value{JSON: json.RawMessage(field.Value)}
	}
	return &explanation.Value{Withheld: true}
}

// steps returns the calls that did something, as far as the documents show it.
// A created object, as the first plugin got it, is only the caller's own with
// its defaults. An updated one may hold what is stored.
func (t *trace) steps(created bool, documents ...[]byte) []explanation.Step {
	t.lock.Lock()
	defer t.lock.Unlock()
	if created && len(t.calls) > 0 {
		documents = append(documents, t.calls[0].before)
	}
	k := knownFrom(documents...)
	steps := []explanation.Step{}
	for _, c := range t.calls {
		step := explanation.Step{Plugin: c.plugin, Phase: c.phase, Warnings: slices.Clone(c.warnings), Refused: c.refused}
		if step.Changed = c.before != nil && c.after != nil && !bytes.Equal(c.before, c.after); step.Changed {
			step.Changes, step.Withheld = k.changes(fields.Of(c.before), fields.Of(c.after))
		}
		if step.Changed || step.Refused || len(step.Warnings) > 0 {
			steps = append(steps, step)
		}
	}
	return steps
}

func (k known) changes(before, after fields.Set) (changes []explanation.Change, withheld int) {
	for _, path := range fields.Changed(before, after) {
		from, to := before.Fields[path], after.Fields[path]
		if k.shapes.HasAny(from.Shape, to.Shape) {
			changes = append(changes, explanation.Change{Path: path, From: k.value(from), To: k.value(to)})
		} else {
			withheld++
		}
	}
	return changes, withheld
}
