package tracker

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/vestibule/vestibule/initialization"
)

func TestObjectIsQueuedWhenItsDeadlineComes(t *testing.T) {
	clock := clocktesting.NewFakeClock(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC))
	tracker := New(1, clock)
	r := &resource{tracker: tracker, entries: map[types.UID]*entry{}}
	b := &Backend{Key: func(object runtime.Object) (string, error) { return object.(metav1.Object).GetName(), nil }}
	see := func(name, deadline string, deleted bool) {
		obj := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name)}}
		if deadline != "" {
			obj.Labels = map[string]string{initialization.Label: "a"}
			obj.Annotations = map[string]string{initialization.Annotation: `{"pending":[{"name":"a"}],"deadline":"2030-01-01T00:` + deadline + `Z"}`}
		}
		r.observe(b, obj, obj, deleted)
	}
	for _, name := range []string{"waits", "moves on", "revealed", "deleted"} {
		see(name, "01:00", false)
	}
	see("moves on", "02:00", false)
	see("revealed", "", false)
	see("deleted", "01:00", true)
	see("unreadable", "soon", false)

	for _, step := range []struct {
		passes time.Duration
		want   []string
	}{{59 * time.Second, nil}, {time.Second, []string{"waits"}}, {time.Minute, []string{"moves on"}}, {24 * time.Hour, nil}} {
		clock.Step(step.passes)
		var due []string
		for tracker.Due.Len() > 0 {
			ref, _ := tracker.Due.Get()
			due = append(due, ref.Key)
		}
		if diff := cmp.Diff(step.want, due); diff != "" {
			t.Errorf("at %v (-want +got):\n%s", clock.Now(), diff)
		}
	}
}
