package guard

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/warning"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/gate/rules"
	"github.com/vestibule/vestibule/internal/gate/ticket"
)

// admitCreate sets the creator's annotation aside, so that no mutator can forge, edit or remove it.
func (g *Guard) admitCreate(ctx context.Context, t *ticket.Ticket, a admission.Attributes, o admission.ObjectInterfaces, obj metav1.Object) error {
	sent := rules.MarksOf(obj)
	t.SetVerdict(nil)
	t.SetHold(nil)
	if sent != (rules.Marks{}) {
		rules.Marks{}.Stamp(obj)
		if err := disown(obj); err != nil {
			return err
		}
	}
	if sent.HasAnnotation {
		if g.initializers != nil {
			claim := sent.Annotation
			t.SetVerdict(&ticket.Verdict{Resource: a.GetResource().GroupResource(), Claim: &claim})
		} else if err := checkOutsider(sent.Annotation); err != nil {
			return err
		} else {
			warning.AddWarning(ctx, "", fmt.Sprintf("annotation %s is dropped, because the admission plugin %s is off", initialization.Annotation, PluginName))
		}
	}

	if err := g.mutate(ctx, t, a, o); err != nil {
		return err
	}
	rules.Marks{}.Stamp(obj)
	if g.initializers == nil {
		return nil
	}
	return g.initializers.Admit(ctx, a, o)
}

// admitVisible keeps our marks off an object that is not pending.
func (g *Guard) admitVisible(ctx context.Context, t *ticket.Ticket, a admission.Attributes, o admission.ObjectInterfaces, obj, old metav1.Object) error {
	t.SetVerdict(nil)
	t.SetHold(nil)
	stored, sent := rules.MarksOf(old), rules.MarksOf(obj)
	keep := rules.Visible(stored, sent)
	if sent != keep {
		if sent.HasAnnotation && !keep.HasAnnotation {
			if err := checkOutsider(sent.Annotation); err != nil {
				return err
			}
		}
		keep.Stamp(obj)
		if err := disown(obj); err != nil {
			return err
		}
	}
	err := g.mutate(ctx, t, a, o)
	keep.Stamp(obj)
	return err
}

func checkOutsider(annotation string) error {
	answer, err := rules.Parse(annotation)
	if err != nil {
		return err
	}
	return rules.CheckOutsider(answer)
}
