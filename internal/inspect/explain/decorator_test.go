package explain

import (
	"context"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apiserver/pkg/admission"
)

type idle struct{ *admission.Handler }

func (idle) Admit(context.Context, admission.Attributes, admission.ObjectInterfaces) error {
	return nil
}

func (idle) Validate(context.Context, admission.Attributes, admission.ObjectInterfaces) error {
	return nil
}

// bothPhases returns a function that admits a create that asks for no explanation.
func bothPhases(t testing.TB, plugin admission.Interface, dryRun bool) func() {
	mutator, validator := plugin.(admission.MutationInterface), plugin.(admission.ValidationInterface)
	a := admission.NewAttributesRecord(&corev1.Pod{}, nil, corev1.SchemeGroupVersion.WithKind("Pod"), "default", "p",
		corev1.SchemeGroupVersion.WithResource("pods"), "", admission.Create, nil, dryRun, nil)
	ctx := t.Context()
	return func() {
		if mutator.Admit(ctx, a, nil) != nil || validator.Validate(ctx, a, nil) != nil {
			t.Fatal("refused")
		}
	}
}

func TestNothingIsAllocatedUnlessAsked(t *testing.T) {
	for _, dryRun := range []bool{false, true} {
		if n := testing.AllocsPerRun(100, bothPhases(t, Decorate(idle{}, "Idle"), dryRun)); n != 0 {
			t.Errorf("dry run %t: %v allocations, want none", dryRun, n)
		}
	}
}

func BenchmarkNotAsked(b *testing.B) {
	for name, plugin := range map[string]admission.Interface{"bare": idle{}, "decorated": Decorate(idle{}, "Idle")} {
		b.Run(name, func(b *testing.B) {
			admit := bothPhases(b, plugin, false)
			b.ReportAllocs()
			for b.Loop() {
				admit()
			}
		})
	}
}
