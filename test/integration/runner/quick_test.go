package runner_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vestibule/vestibule/apis/v1alpha1"
	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/initialization/runner"
	"github.com/vestibule/vestibule/internal/testkit"
)

func newQuickScene(t *testing.T, names ...string) *scene {
	s := newScene(t)
	var steps []v1alpha1.Initializer
	for _, name := range names {
		steps = append(steps, v1alpha1.Initializer{Name: name, SideEffects: admissionregistrationv1.SideEffectClassNone})
	}
	s.configure(configMaps, steps...)
	return s
}

func TestQuickCompiledInStepsCostOneWrite(t *testing.T) {
	s, n := newQuickScene(t, second, third), 0
	testkit.Until(t, "a create is never pending", func() bool {
		n++
		created, err := s.optedIn.Create(t.Context(), s.object(fmt.Sprint(s.name, "-", n)), metav1.CreateOptions{})
		testkit.Must(t, err)
		return !initialization.IsPending(created) && created.Data["signed"] == "+second+third"
	})
}

func TestQuickCompiledInStepRejects(t *testing.T) {
	s := newQuickScene(t, second, third)
	s.compiledIn = map[string]function{third: func(context.Context, *runner.Request, *corev1.ConfigMap) error {
		return runner.Reject(errors.New("it is bad"))
	}}
	s.wantFailed(s.create(), initialization.CauseRejected, third, "it is bad")
}

func TestQuickCompiledInStepHasItsTurnAfterAnOverrun(t *testing.T) {
	s, release := newQuickScene(t, second, third), make(chan struct{})
	slow, _ := held(third, release)
	s.compiledIn = map[string]function{third: slow}
	replied := s.create()
	s.waitFor(third, "")
	close(release)
	s.wantRevealed(replied, "+second+third")
}

func TestStepWithACleanUpIsNeverQuick(t *testing.T) {
	s := newQuickScene(t, first)
	created, err := s.optedIn.Create(t.Context(), s.object(s.name), metav1.CreateOptions{})
	testkit.Must(t, err)
	testkit.Equal(t, "whether it is pending", true, initialization.IsPending(created))
}
