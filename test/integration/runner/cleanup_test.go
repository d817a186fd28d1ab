package runner_test

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/initialization/runner"
	"github.com/vestibule/vestibule/internal/testkit"
)

func reject(context.Context, *runner.Request, *corev1.ConfigMap) error {
	return runner.Reject(errors.New("not wanted"))
}

// denySigned is a policy for creates that the object breaks only once an initializer has edited it.
func denySigned(operation admission.Operation, obj *corev1.ConfigMap) error {
	if operation == admission.Create && obj.Data["signed"] != "" {
		return errors.New("no signatures")
	}
	return nil
}

func TestCleanUpAfterALaterRejection(t *testing.T) {
	s := newScene(t)
	s.gate(s.a, s.b)
	var attempts atomic.Int32
	s.run(server.Admin(), s.initializer(s.b, reject, runner.WithCleanUp(s.cleanUp(s.b))),
		s.initializer(s.a, nil, runner.WithCleanUp(func(ctx context.Context, req *runner.Request, obj *corev1.ConfigMap) error {
			switch attempts.Add(1) {
			case 1:
				return errors.New("not yet")
			case 2:
				panic("still not")
			}
			return s.cleanUp(s.a)(ctx, req, obj)
		})))
	s.wantFailed(s.create(), initialization.CauseRejected)
	s.waitUntilGone()
	s.wantCleaned("a saw +a", "b saw +a")
}

func TestCleanUpByACopyThatStartsAfterTheFailure(t *testing.T) {
	s := newScene(t)
	s.gate(s.a, s.b)
	a := s.initializer(s.a, nil, runner.WithCleanUp(s.cleanUp(s.a)))
	stop := s.run(server.Admin(), a)
	replied := s.create()
	s.waitFor(s.b, "")
	stop()
	s.run(server.Admin(), s.initializer(s.b, reject))
	s.wantFailed(replied, initialization.CauseRejected)

	s.run(server.Admin(), a)
	s.waitUntilGone()
	s.wantCleaned("a saw +a")
}

func TestDeniedRevealIsFinalAndCleanedUp(t *testing.T) {
	s := newScene(t)
	s.gate(s.a, s.b)
	s.validate = denySigned
	s.run(server.Admin(), s.initializer(s.a, nil, runner.WithCleanUp(s.cleanUp(s.a))), s.initializer(s.b, nil, runner.WithCleanUp(s.cleanUp(s.b))))
	s.wantFailed(s.create(), initialization.CauseDenied, "no signatures")
	s.waitUntilGone()
	s.wantCleaned("a saw +a", "b saw +a+b")
	s.wantCalls("a", "b")
}

func TestCleanUpOfWorkThatEndedAfterTheDelete(t *testing.T) {
	s := newScene(t)
	s.gate(s.a)
	called := make(chan struct{})
	s.run(server.Admin(), s.initializer(s.a, func(ctx context.Context, req *runner.Request, obj *corev1.ConfigMap) error {
		close(called)
		<-ctx.Done()
		return sign(s.a)(ctx, req, obj)
	}, runner.WithCleanUp(s.cleanUp(s.a))))
	replied := s.create()
	testkit.Receive(t, called)
	testkit.Must(t, s.client.Delete(t.Context(), s.name, metav1.DeleteOptions{}))
	s.wantFailed(replied, initialization.CauseDeleted)
	s.wantCleaned("a saw +a")
}

func TestHandOver(t *testing.T) {
	const operator = "example.com/operator"
	start := func(t *testing.T, later function) *scene {
		s := newScene(t)
		s.gate(s.a, s.b)
		s.run(server.Admin(), s.initializer(s.a, nil, runner.WithCleanUp(s.cleanUp(s.a)), runner.WithHandOver(operator)), s.initializer(s.b, later))
		return s
	}
	t.Run("at the reveal", func(t *testing.T) {
		s := start(t, nil)
		r := testkit.Receive(t, s.create())
		testkit.Must(t, r.err)
		if !slices.Equal(r.obj.Finalizers, []string{operator}) {
			t.Errorf("the object appeared with the finalizers %q", r.obj.Finalizers)
		}
		s.wantCleaned()
	})
	t.Run("is called off by a failure", func(t *testing.T) {
		s := start(t, reject)
		s.wantFailed(s.create(), initialization.CauseRejected)
		s.waitUntilGone()
		s.wantCleaned("a saw +a")
	})
}

func TestNoCleanUpOfARevealedObject(t *testing.T) {
	s := newScene(t)
	s.gate(s.a, s.b)
	stop := s.run(server.Admin(), s.initializer(s.a, nil, runner.WithCleanUp(s.cleanUp(s.a))), s.initializer(s.b, nil, runner.WithCleanUp(s.cleanUp(s.b))))
	s.wantRevealed(s.create(), "+a+b")
	s.wantRevealed(s.createObject(s.object(s.name+"-later")), "+a+b")
	testkit.Must(t, s.client.Delete(t.Context(), s.name, metav1.DeleteOptions{}))
	s.waitUntilGone()
	stop()
	s.wantCleaned()
}
