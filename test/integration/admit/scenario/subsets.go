package scenario

import (
	"fmt"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/vestibule/vestibule/admit"
)

// Subset is some of the admitters.
type Subset struct {
	Name      string
	Admitters map[string]admit.Admitter
}

// Subsets returns those that leave a phase empty.
func Subsets() []Subset {
	all := Admitters()
	return []Subset{
		{"neither mutators nor validators", nil},
		{"only a mutator", map[string]admit.Admitter{Mutator: all[Mutator]}},
		{"only a validator", map[string]admit.Admitter{Validator: all[Validator]}},
	}
}

// Check returns an error unless the server calls Mutator and Validator if, and only if, the subset has them.
func (s Subset) Check(t *testing.T, admin *rest.Config) error {
	gadgets := dynamic.NewForConfigOrDie(admin).Resource(Gadgets).Namespace(metav1.NamespaceDefault)
	dryRun := metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}
	got, err := gadgets.Create(t.Context(), object(t, "unknown-fields", "v1", `{}`), dryRun)
	if err != nil {
		return err
	}
	if mutated, want := got.GetLabels()["added"] != "", s.Admitters[Mutator] != nil; mutated != want {
		return fmt.Errorf("mutated is %t, want %t", mutated, want)
	}
	_, err = gadgets.Create(t.Context(), object(t, "invalid", "v1", `{}`), dryRun)
	if want := s.Admitters[Validator] != nil; want && !apierrors.IsInvalid(err) || !want && err != nil {
		return fmt.Errorf("with a validator: %t; an invalid object got: %w", want, err)
	}
	return nil
}
