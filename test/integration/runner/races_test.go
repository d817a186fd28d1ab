package runner_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission"

	"github.com/vestibule/vestibule/apis/v1alpha1"
	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/initialization/runner"
	"github.com/vestibule/vestibule/internal/testkit"
)

func TestWriteByAnotherDuringTheCall(t *testing.T) {
	for name, test := range map[string]struct {
		edit   func(*scene, *corev1.ConfigMap)
		signed string
		calls  []string
	}{
		"of progress is no reason to call again": {
			func(s *scene, obj *corev1.ConfigMap) {
				testkit.Must(s.t, initialization.Report(obj, s.a, "from another copy"))
			}, "+a", []string{"a"},
		},
		"of content is not overwritten": {
			func(_ *scene, obj *corev1.ConfigMap) { obj.Data["signed"] = "+admin" }, "+admin+a", []string{"a", "a"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.gate(s.a)
			release := make(chan struct{})
			fn, called := held(s.a, release)
			s.run(server.Admin(), s.initializer(s.a, fn))
			replied := s.create()
			testkit.Receive(t, called)
			obj := s.waitFor(s.a, "")
			test.edit(s, obj)
			_, err := s.optedIn.Update(t.Context(), obj, metav1.UpdateOptions{})
			testkit.Must(t, err)
			close(release)
			s.wantRevealed(replied, test.signed)
			s.wantCalls(test.calls...)
		})
	}
}

// laggingBody hands over what it has read only while lag is unlocked.
type laggingBody struct {
	io.ReadCloser
	lag *sync.Mutex
}

func (b laggingBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.lag.Lock()
	defer b.lag.Unlock()
	return n, err
}

func TestStaleWatchRepeatsNoCall(t *testing.T) {
	s := newScene(t)
	s.gate(s.a)
	var lag sync.Mutex
	release := make(chan struct{})
	fn, _ := held(s.a, release)
	s.run(through(func(req *http.Request, next http.RoundTripper) (*http.Response, error) {
		resp, err := next.RoundTrip(req)
		if err == nil && req.URL.Query().Has("watch") {
			resp.Body = laggingBody{resp.Body, &lag}
		}
		return resp, err
	}), s.initializer(s.a, func(ctx context.Context, req *runner.Request, obj *corev1.ConfigMap) error {
		if req.Name == s.name {
			lag.Lock()
			req.Progress("an event that comes after the answer")
		}
		return fn(ctx, req, obj)
	}, runner.WithConcurrency(1)))

	replied := s.create()
	s.waitFor(s.a, "an event")
	close(release)
	s.wantRevealed(replied, "+a")
	lag.Unlock()
	s.wantRevealed(s.createObject(s.object(s.name+"-later")), "+a")
	s.wantCalls("a", "a")
}

func TestTwoCopies(t *testing.T) {
	s := newScene(t)
	s.gate(s.a, s.b)
	var stops []func()
	for range 2 {
		stops = append(stops, s.run(server.Admin(), s.initializer(s.a, nil, runner.WithCleanUp(s.cleanUp(s.a))), s.initializer(s.b, nil, runner.WithCleanUp(s.cleanUp(s.b)))))
	}
	var replies []<-chan reply
	for i := range 30 {
		replies = append(replies, s.createObject(s.object(fmt.Sprint(s.name, "-", i))))
	}
	for _, replied := range replies {
		s.wantRevealed(replied, "+a+b")
	}
	for _, stop := range stops {
		stop()
	}
	s.wantCleaned() // the copy that lost must not undo the work of the one that won
}

func TestRefusedWriteIsShownAndRetried(t *testing.T) {
	for name, test := range map[string]struct {
		refusal    error
		calledOnce bool
	}{
		"policy": {errors.New("closed today"), false},
		"outage": {apierrors.NewServiceUnavailable("closed today"), true},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.gate(s.a)
			var open atomic.Bool
			s.validate = func(operation admission.Operation, obj *corev1.ConfigMap) error {
				if operation == admission.Update && obj.Data["signed"] != "" && !open.Load() {
					return test.refusal
				}
				return nil
			}
			s.run(server.Admin(), s.initializer(s.a, nil))
			replied := s.create()
			s.waitFor(s.a, "closed today")
			open.Store(true)
			s.wantRevealed(replied, "+a")
			if test.calledOnce {
				s.wantCalls("a")
			}
		})
	}
}

func TestLostReplyRepeatsNothing(t *testing.T) {
	s := newScene(t)
	s.gate(s.a, s.b)
	s.run(through(func(req *http.Request, next http.RoundTripper) (*http.Response, error) {
		resp, err := next.RoundTrip(req)
		if err == nil && req.Method == http.MethodPut && resp.StatusCode == http.StatusOK {
			return nil, errors.Join(errors.New("the line went dead"), resp.Body.Close())
		}
		return resp, err
	}), s.initializer(s.a, nil), s.initializer(s.b, nil))
	s.wantRevealed(s.create(), "+a+b")
	s.wantCalls("a", "b")
}

func TestFunctionThatIgnoresItsContextBlocksNoLaterStep(t *testing.T) {
	s := newScene(t)
	s.configure(configMaps,
		v1alpha1.Initializer{Name: s.a, TimeoutSeconds: new(int32(2)), FailurePolicy: admissionregistrationv1.Ignore},
		v1alpha1.Initializer{Name: s.b})
	release := make(chan struct{})
	defer close(release)
	s.run(server.Admin(), s.initializer(s.b, nil), s.initializer(s.a, func(context.Context, *runner.Request, *corev1.ConfigMap) error {
		<-release
		return nil
	}))
	s.wantRevealed(s.create(), "+b")
}

// Every call waits for all the others, so this passes only if a thousand run at once.
func TestThousandAtOnce(t *testing.T) {
	const creates = 1000
	s := newSerialScene(t)
	s.gate(s.a)
	var arrived atomic.Int32
	all := make(chan struct{})
	s.run(server.Admin(), s.initializer(s.a, func(ctx context.Context, req *runner.Request, obj *corev1.ConfigMap) error {
		if arrived.Add(1) == creates {
			close(all)
		}
		select {
		case <-all:
		case <-ctx.Done():
		}
		return sign(s.a)(ctx, req, obj)
	}))
	var replies []<-chan reply
	for i := range creates {
		replies = append(replies, s.createObject(s.object(fmt.Sprint(s.name, "-", i))))
	}
	for _, replied := range replies {
		s.wantRevealed(replied, "+a")
	}
	if arrived.Load() != creates {
		t.Errorf("%d calls for %d objects", arrived.Load(), creates)
	}
}

func TestConcurrencyLimitIsEachInitializersOwn(t *testing.T) {
	s := newScene(t)
	s.gate(s.b, s.a)
	release := make(chan struct{})
	fn, called := held(s.a, release)
	s.run(server.Admin(), s.initializer(s.a, fn, runner.WithConcurrency(2)), s.initializer(s.b, nil, runner.WithConcurrency(1)))
	var replies []<-chan reply
	for i := range 6 {
		replies = append(replies, s.createObject(s.object(fmt.Sprint(s.name, "-", i))))
	}
	testkit.Receive(t, called)
	testkit.Receive(t, called)
	testkit.Until(t, "b has finished with every object", func() bool {
		list, err := s.client.List(t.Context(), metav1.ListOptions{LabelSelector: initialization.Label + "=" + s.a})
		return err == nil && len(list.Items) == len(replies)
	})
	if len(called) > 0 {
		t.Errorf("%d calls at once, want 2", 2+len(called))
	}
	close(release)
	for _, replied := range replies {
		s.wantRevealed(replied, "+b+a")
	}
}

func TestStepThatEndsWhileItWaitsForASlotBlocksNoLaterStep(t *testing.T) {
	s := newScene(t)
	s.configure(configMaps,
		v1alpha1.Initializer{Name: s.a, TimeoutSeconds: new(int32(3600))},
		v1alpha1.Initializer{Name: s.b})
	fn, called := held(s.a, nil)
	s.run(server.Admin(), s.initializer(s.a, fn, runner.WithConcurrency(1)), s.initializer(s.b, nil))
	s.createObject(s.object(s.name + "-ahead"))
	testkit.Receive(t, called)

	replied := s.create()
	s.waitFor(s.a, "")
	s.run(server.Admin(), s.initializer(s.a, func(ctx context.Context, req *runner.Request, obj *corev1.ConfigMap) error {
		if req.Name != s.name {
			<-ctx.Done()
			return ctx.Err()
		}
		return sign(s.a)(ctx, req, obj)
	}))
	s.wantRevealed(replied, "+a+b")
}

func TestWatchThatExpiresMissesNoReplacement(t *testing.T) {
	s := newScene(t)
	s.gate(s.a)
	var watches atomic.Int32
	events, feed := io.Pipe()
	release := make(chan struct{})
	fn, called := held(s.a, release)
	replied := s.create()
	s.waitFor(s.a, "")
	s.run(through(func(req *http.Request, next http.RoundTripper) (*http.Response, error) {
		switch query := req.URL.Query(); {
		case query.Has("sendInitialEvents"):
			return &http.Response{StatusCode: http.StatusUnprocessableEntity, Body: http.NoBody, Request: req}, nil
		case query.Has("watch") && watches.Add(1) == 1:
			return &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"application/json"}}, Body: events, Request: req}, nil
		}
		return next.RoundTrip(req)
	}), s.initializer(s.a, fn))
	deleted := testkit.Receive(t, called)

	testkit.Must(t, s.client.Delete(t.Context(), s.name, metav1.DeleteOptions{}))
	s.wantFailed(replied, initialization.CauseDeleted)
	replied = s.create()
	s.waitFor(s.a, "")
	_, err := io.WriteString(feed, `{"type":"ERROR","object":{"apiVersion":"v1","kind":"Status","status":"Failure","reason":"Expired","code":410}}`)
	testkit.Must(t, err)
	testkit.Receive(t, deleted.Done())
	close(release)
	s.wantRevealed(replied, "+a")
	s.wantCalls("a", "a")
}
