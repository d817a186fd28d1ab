package rules

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vestibule/vestibule/initialization"
)

// Finished follows a [Reveal], once the mutators have run again. The steps that the object matches only now are appended.
type Finished struct {
	Reveal Reveal
	// Match returns the configured steps for the finished object.
	Match func() ([]initialization.Step, error)
}

func (f Finished) decide(o Object, now time.Time) (Decision, error) {
	next := *f.Reveal.State
	if next.Explicit {
		return f.Reveal, nil
	}
	matching, err := f.Match()
	if err != nil {
		return nil, err
	}
	next.Pending = slices.DeleteFunc(slices.Clone(matching), func(step initialization.Step) bool { return isDone(&next, step.Name) })
	if total := len(next.Done) + len(next.Pending); total > initialization.MaxSteps {
		return nil, forbidden("the finished object matches further initializers, for %d steps in all, and the limit is %d", total, initialization.MaxSteps)
	}
	startHead(&next, now)
	return o.moveTo(&next)
}

// Denied is admission's refusal of the finished object. It fails the object, unless the step with the token is over by now.
type Denied struct {
	Token  string
	Status metav1.Status
}

func (d Denied) decide(o Object, _ time.Time) (Decision, error) {
	if o.State == nil || o.State.Token != d.Token {
		return Leave{Next: o.same()}, nil
	}
	return o.moveTo(fail(o.State, d.Status, initialization.CauseDenied))
}
