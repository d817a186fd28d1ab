package policies

import (
	"errors"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clocktesting "k8s.io/utils/clock/testing"
)

var (
	loading   = &trouble{err: errors.New("loading")}
	forbidden = &trouble{err: errors.New("forbidden"), lasting: true}
)

// onePolicy is a source whose parameters are in whatever trouble now points to.
func onePolicy(now **trouble) *source {
	yes := func() bool { return true }
	return &source{
		listed: yes, compiled: yes,
		bound:     func() []string { return []string{"p"} },
		paramKind: func(string) *admissionregistrationv1.ParamKind { return &admissionregistrationv1.ParamKind{} },
		trouble:   func(schema.GroupVersionKind) *trouble { return *now },
	}
}

func TestReadiness(t *testing.T) {
	for name, test := range map[string]struct {
		troubles []*trouble // at each check, and they are two thirds of the wait apart
		want     []bool
	}{
		"loaded, and later trouble changes nothing": {[]*trouble{nil, loading}, []bool{true, true}},
		"loading":       {[]*trouble{loading, nil}, []bool{false, true}},
		"never to load": {[]*trouble{forbidden}, []bool{true}},
		"loading still": {[]*trouble{loading, loading, loading}, []bool{false, false, true}},
	} {
		var now *trouble
		clock := clocktesting.NewFakeClock(time.Now())
		r := &Readiness{clock: clock, sources: []*source{onePolicy(&now)}}
		var got []bool
		for _, now = range test.troubles {
			got = append(got, r.Check(nil) == nil)
			clock.Step(parameterWait * 2 / 3)
		}
		if diff := cmp.Diff(test.want, got); diff != "" {
			t.Errorf("%s: ready (-want +got):\n%s", name, diff)
		}
	}
}

func TestOnlyAVerdictIsADenial(t *testing.T) {
	const (
		denied   = "ValidatingAdmissionPolicy 'p' with binding 'b' denied request: "
		unsynced = denied + "failed to configure binding: paramKind kind `Ban` not yet synced to use for admission"
	)
	for _, test := range []struct {
		message          string
		trouble          *trouble
		code, retryAfter int32
	}{
		{denied + "too many replicas", loading, 403, 0},
		{denied + "the name is " + unsynced, loading, 403, 0},
		{denied + "failed to configure binding: no params found for policy binding with `Deny` parameterNotFoundAction", nil, 403, 0},
		{denied + `failed to configure binding: namespaces "gone" not found`, nil, 403, 0},
		{denied + "failed to configure binding: failed to convert object version: connection refused", nil, 503, 0},
		{unsynced, loading, 503, 1},
		{unsynced, nil, 503, 1},
		{unsynced, forbidden, 503, 0},
		{`policy "p" denied request: failed to configure policy: failed to find resource referenced by paramKind: 'Ban'`, loading, 503, 1},
	} {
		refusal := apierrors.NewForbidden(schema.GroupResource{}, "", errors.New(test.message))
		refusal.ErrStatus.Details.Causes = []metav1.StatusCause{{Message: test.message}}
		got, _ := errors.AsType[*apierrors.StatusError](onePolicy(&test.trouble).asOutage(refusal))
		if status := got.Status(); status.Code != test.code || status.Details.RetryAfterSeconds != test.retryAfter {
			t.Errorf("%s: got %d and a retry after %d s, want %d and %d s", test.message, status.Code, status.Details.RetryAfterSeconds, test.code, test.retryAfter)
		}
	}
}
