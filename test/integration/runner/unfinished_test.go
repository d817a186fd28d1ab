package runner_test

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"testing"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission"

	"github.com/vestibule/vestibule/apis/v1alpha1"
	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/initialization/runner"
	"github.com/vestibule/vestibule/internal/testkit"
)

func TestCleanUpOfAStepThatNeverFinished(t *testing.T) {
	hang, _ := held("", nil)
	for name, test := range map[string]struct {
		fn    function
		cause metav1.CauseType
	}{
		"times out":     {hang, initialization.CauseTimedOut},
		"keeps failing": {func(context.Context, *runner.Request, *corev1.ConfigMap) error { return errors.New("not yet") }, initialization.CauseTimedOut},
		"panics":        {func(context.Context, *runner.Request, *corev1.ConfigMap) error { panic("no") }, initialization.CauseTimedOut},
		"rejects":       {reject, initialization.CauseRejected},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.configure(configMaps, v1alpha1.Initializer{Name: s.a, TimeoutSeconds: new(int32(8))})
			s.run(server.Admin(), s.initializer(s.a, test.fn, runner.WithCleanUp(s.cleanUp(s.a))))
			s.wantFailed(s.create(), test.cause)
			s.waitUntilGone()
			s.wantCleaned("a saw ")
		})
	}
}

func TestCleanUpOfACallThatWasCutShort(t *testing.T) {
	for _, by := range []string{"the delete", "the end of its program"} {
		t.Run(by, func(t *testing.T) {
			s := newScene(t)
			s.gate(s.a)
			fn, called := held(s.a, nil)
			a := s.initializer(s.a, fn, runner.WithCleanUp(s.cleanUp(s.a)))
			stop := s.run(server.Admin(), a)
			replied := s.create()
			testkit.Receive(t, called)
			if by != "the delete" {
				stop()
			}
			testkit.Must(t, s.client.Delete(t.Context(), s.name, metav1.DeleteOptions{}))
			s.wantFailed(replied, initialization.CauseDeleted)
			if by != "the delete" {
				s.run(server.Admin(), a)
			}
			s.waitUntilGone()
			s.wantCleaned("a saw ")
		})
	}
}

func TestCleanUpOfACallThatOutlastsAnotherCopysCleanUp(t *testing.T) {
	s := newScene(t)
	s.gate(s.a)
	called, release := make(chan struct{}), make(chan struct{})
	s.run(server.Admin(), s.initializer(s.a, func(context.Context, *runner.Request, *corev1.ConfigMap) error {
		close(called)
		select {
		case <-release:
		case <-t.Context().Done():
		}
		return errors.New("too late")
	}, runner.WithCleanUp(s.cleanUp("slow"))))
	s.create()
	testkit.Receive(t, called)
	testkit.Must(t, s.client.Delete(t.Context(), s.name, metav1.DeleteOptions{}))
	s.run(server.Admin(), s.initializer(s.a, nil, runner.WithCleanUp(s.cleanUp("other"))))
	s.waitUntilGone()
	close(release)
	s.wantCleaned("other saw ", "slow saw ")
}

func TestCleanUpOfASkippedStep(t *testing.T) {
	skippable := func(name string) v1alpha1.Initializer {
		return v1alpha1.Initializer{Name: name, TimeoutSeconds: new(int32(8)), FailurePolicy: admissionregistrationv1.Ignore}
	}
	t.Run("that was the last", func(t *testing.T) {
		s := newScene(t)
		s.configure(configMaps, skippable(s.a))
		fn, _ := held(s.a, nil)
		s.run(server.Admin(), s.initializer(s.a, fn, runner.WithCleanUp(s.cleanUp(s.a))))
		s.wantRevealed(s.create(), "")
		s.wantCleaned("a saw ")
	})
	t.Run("by a copy that starts after the skip", func(t *testing.T) {
		s := newScene(t)
		s.configure(configMaps, skippable(s.a), v1alpha1.Initializer{Name: s.b})
		fn, called := held(s.a, nil)
		a := s.initializer(s.a, fn, runner.WithCleanUp(s.cleanUp(s.a)))
		stop := s.run(server.Admin(), a)
		replied := s.create()
		testkit.Receive(t, called)
		stop()
		s.waitFor(s.b, "")
		s.run(server.Admin(), a)
		s.wantCleaned("a saw ")
		s.run(server.Admin(), s.initializer(s.b, nil))
		s.wantRevealed(replied, "+b")
	})
}

func TestCleanUpSurvivesAFunctionThatReplacesTheFinalizers(t *testing.T) {
	s := newScene(t)
	c := "c" + s.a[1:]
	s.gate(s.a, s.b, c)
	s.run(server.Admin(), s.initializer(s.a, nil, runner.WithCleanUp(s.cleanUp(s.a))), s.initializer(c, reject),
		s.initializer(s.b, func(_ context.Context, _ *runner.Request, obj *corev1.ConfigMap) error {
			obj.Finalizers = nil
			return nil
		}))
	s.wantFailed(s.create(), initialization.CauseRejected)
	s.wantCleaned("a saw +a")
}

func TestRefusedFinalizerCostsNeitherVerdictNorCleanUp(t *testing.T) {
	s := newScene(t)
	s.gate(s.a)
	s.validate = func(operation admission.Operation, obj *corev1.ConfigMap) error {
		if operation == admission.Update && len(obj.Finalizers) > 0 {
			return errors.New("no finalizers")
		}
		return nil
	}
	s.run(server.Admin(), s.initializer(s.a, reject, runner.WithCleanUp(s.cleanUp(s.a))))
	s.wantFailed(s.create(), initialization.CauseRejected)
	s.wantCleaned("a saw ")
}

func TestFinalizerIsStoredBeforeTheCall(t *testing.T) {
	s := newScene(t)
	s.gate(s.a)
	down := make(chan struct{}, 1)
	down <- struct{}{}
	release := make(chan struct{})
	fn, called := held(s.a, release)
	s.run(through(func(req *http.Request, next http.RoundTripper) (*http.Response, error) {
		if req.Method == http.MethodPut && len(down) > 0 {
			<-down
			return nil, errors.New("the line is dead")
		}
		return next.RoundTrip(req)
	}), s.initializer(s.a, fn, runner.WithCleanUp(s.cleanUp(s.a))))
	replied := s.create()
	testkit.Receive(t, called)
	if got := s.waitFor(s.a, "").Finalizers; !slices.Equal(got, []string{initialization.CleanupFinalizerPrefix + s.a}) {
		t.Errorf("during the call the finalizers are %q", got)
	}
	close(release)
	s.wantRevealed(replied, "+a")
	s.wantCalls("a")
}
