package runner_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission"

	"github.com/vestibule/vestibule/apis/v1alpha1"
	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/initialization/runner"
	"github.com/vestibule/vestibule/internal/testkit"
)

// This test is serial: on a starved machine, a step may take too long to share a write.
func TestAdjacentStepsShareOneWrite(t *testing.T) {
	s := newSerialScene(t)
	s.gate(first, second, s.a, third)
	var mu sync.Mutex
	var writes []string
	s.validate = func(operation admission.Operation, obj *corev1.ConfigMap) error {
		mu.Lock()
		defer mu.Unlock()
		if operation == admission.Update {
			writes = append(writes, obj.Data["signed"])
		}
		return nil
	}
	s.run(server.Admin(), s.initializer(s.a, nil))
	s.wantRevealed(s.create(), "+first+second+a+third")
	s.wantCalls("first", "second", "a", "third")
	mu.Lock()
	defer mu.Unlock()
	if diff := cmp.Diff([]string{"", "+first+second", "+first+second+a", "+first+second+a+third"}, slices.Compact(writes)); diff != "" {
		t.Errorf("writes (-want +got):\n%s", diff)
	}
}

func TestImposedNeedsNoConfigurationAndRunsFirst(t *testing.T) {
	s := newScene(t)
	alone, both := s.object(s.name+"-alone"), s.object(s.name)
	alone.Labels, both.Labels["imposed"] = map[string]string{"imposed": "true"}, "true"
	s.wantRevealed(s.createObject(alone), "+imposed")
	s.gate(first)
	s.wantRevealed(s.createObject(both), "+imposed+first")
}

func TestSlowStepLetsEarlierOnesBeStored(t *testing.T) {
	s := newScene(t)
	s.configure(configMaps, v1alpha1.Initializer{Name: first, TimeoutSeconds: new(int32(30))},
		v1alpha1.Initializer{Name: second, TimeoutSeconds: new(int32(3600))}, v1alpha1.Initializer{Name: third})
	release := make(chan struct{})
	fn, called := held(second, release)
	s.compiledIn = map[string]function{second: fn}
	replied := s.create()
	if deadline, _ := testkit.Receive(t, called).Deadline(); time.Until(deadline) < 50*time.Minute {
		t.Errorf("the second step has %v, not its own hour", time.Until(deadline))
	}
	if signed := s.waitFor(second, "").Data["signed"]; signed != "+first" {
		t.Errorf("the stored object is signed %q", signed)
	}
	close(release)
	s.wantRevealed(replied, "+first+second+third")
	s.wantCalls("first", "second", "third")
}

func TestSharedStepTimesOutByItsOwnPolicy(t *testing.T) {
	for _, policy := range []admissionregistrationv1.FailurePolicyType{admissionregistrationv1.Fail, admissionregistrationv1.Ignore} {
		t.Run(string(policy), func(t *testing.T) {
			s := newScene(t)
			s.configure(configMaps, v1alpha1.Initializer{Name: first},
				v1alpha1.Initializer{Name: second, TimeoutSeconds: new(int32(1)), FailurePolicy: policy}, v1alpha1.Initializer{Name: third})
			fn, _ := held(second, nil)
			s.compiledIn = map[string]function{second: fn}
			if policy == admissionregistrationv1.Ignore {
				s.wantRevealed(s.create(), "+first+third")
				s.wantCalls("first", "second", "third")
				return
			}
			s.wantFailed(s.create(), initialization.CauseTimedOut, second)
			s.waitUntilGone()
			s.wantCleaned("first saw +first")
		})
	}
}

func TestFailingStepRepeatsNoEarlierOne(t *testing.T) {
	s := newScene(t)
	s.gate(first, second, third)
	var attempts atomic.Int32
	s.compiledIn = map[string]function{second: func(ctx context.Context, req *runner.Request, obj *corev1.ConfigMap) error {
		if attempts.Add(1) <= 2 {
			return errors.New("not yet")
		}
		return sign(second)(ctx, req, obj)
	}}
	s.wantRevealed(s.create(), "+first+second+third")
	s.wantCalls("first", "second", "second", "second", "third")
}

func TestProgressOfASharedStepCarriesItsName(t *testing.T) {
	s := newScene(t)
	s.gate(first, second)
	release := make(chan struct{})
	fn, _ := held(second, release)
	s.compiledIn = map[string]function{second: func(ctx context.Context, req *runner.Request, obj *corev1.ConfigMap) error {
		req.Progress("halfway")
		return fn(ctx, req, obj)
	}}
	replied := s.create()
	s.waitFor(second, "halfway")
	close(release)
	s.wantRevealed(replied, "+first+second")
	s.wantCalls("first", "second")
}

func TestRejectionBySharedStepCarriesItsName(t *testing.T) {
	s := newScene(t)
	s.gate(first, second, third)
	s.compiledIn = map[string]function{third: reject}
	s.wantFailed(s.create(), initialization.CauseRejected, third, "not wanted")
	s.waitUntilGone()
	s.wantCleaned("first saw +first+second")
	s.wantCalls("first", "second", "third")
}

func TestRefusedSharedWriteStopsAtTheStepToBlame(t *testing.T) {
	s := newScene(t)
	s.gate(first, second, third)
	var open atomic.Bool
	s.validate = func(operation admission.Operation, obj *corev1.ConfigMap) error {
		if operation == admission.Update && strings.Contains(obj.Data["signed"], "second") && !open.Load() {
			return errors.New("closed today")
		}
		return nil
	}
	replied := s.create()
	s.waitFor(second, "closed today")
	open.Store(true)
	s.wantRevealed(replied, "+first+second+third")
}

func TestDeniedSharedWriteIsCleanedUp(t *testing.T) {
	s := newSerialScene(t)
	s.gate(first, second)
	s.validate = denySigned
	s.wantFailed(s.create(), initialization.CauseDenied, "no signatures")
	s.wantCleaned("first saw +first")
	s.wantCalls("first", "second")
}

func TestStepWithCleanUpWaitsForItsFinalizer(t *testing.T) {
	s := newScene(t)
	s.gate(second, first)
	s.compiledIn = map[string]function{first: func(ctx context.Context, req *runner.Request, obj *corev1.ConfigMap) error {
		stored, err := s.optedIn.Get(ctx, req.Name, metav1.GetOptions{})
		if err == nil && len(stored.Finalizers) == 0 {
			return runner.Reject(errors.New("called without a finalizer"))
		}
		return errors.Join(err, sign(first)(ctx, req, obj))
	}}
	s.wantRevealed(s.create(), "+second+first")
}

// BenchmarkThreeSteps measures held creates, 32 at once, with the server in the same process.
func BenchmarkThreeSteps(b *testing.B) {
	for _, where := range []string{"compiled-in", "outside"} {
		b.Run(where, func(b *testing.B) {
			s := newSerialScene(b)
			if where == "outside" {
				c := "c" + s.a[1:]
				s.gate(s.a, s.b, c)
				s.run(server.Admin(), s.initializer(s.a, nil), s.initializer(s.b, nil), s.initializer(c, nil))
			} else {
				s.gate(first, second, third)
			}
			var next atomic.Int64
			var creators sync.WaitGroup
			b.ReportAllocs()
			b.ResetTimer()
			for range 32 {
				creators.Go(func() {
					for i := next.Add(1); i <= int64(b.N); i = next.Add(1) {
						if r := <-s.createObject(s.object(fmt.Sprint(s.name, "-", i))); r.err != nil {
							b.Error(r.err)
						}
					}
				})
			}
			creators.Wait()
		})
	}
}
