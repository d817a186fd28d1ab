package configuration

import (
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vestibule/vestibule/apis/v1alpha1"
	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/hostapi/hosttest"
	"github.com/vestibule/vestibule/internal/testkit"
)

func withHost(t *testing.T, faults hosttest.Faults, wait time.Duration, o Options) (*hosttest.Host, *Store) {
	t.Parallel()
	host := hosttest.New(t, v1alpha1.InitializerConfigurations, kind, faults)
	o.Host = host.Config
	s := newStore(t, o)
	s.loadWait = wait
	return host, s
}

// refuses returns a check that creates get the retryable error, and that the store is not ready.
func refuses(t *testing.T, s *Store, cause metav1.CauseType, text string) func() error {
	return func() error {
		_, err := s.Match(t.Context(), create(workloads, "prod"), objects, true)
		_, retry := apierrors.SuggestsClientDelay(err)
		var status apierrors.APIStatus
		if !errors.As(err, &status) || status.Status().Code != http.StatusServiceUnavailable || !retry ||
			apierrors.ReasonForError(err) != initialization.ReasonLoadingConfiguration ||
			!apierrors.HasStatusCause(err, cause) || !strings.Contains(err.Error(), text) {
			return fmt.Errorf("got %w, want a retryable 503 with cause %s and %q", err, cause, text)
		}
		if err := s.Check(nil); err == nil || !strings.Contains(err.Error(), text) {
			return fmt.Errorf("readiness: got %w, want %q", err, text)
		}
		return nil
	}
}

func TestOrderOfSources(t *testing.T) {
	host, s := withHost(t, hosttest.Faults{}, time.Minute, Options{
		Imposed: []v1alpha1.Initializer{imposed("imposed.example.com", "workloads")},
		Path:    write(t, filepath.Join(t.TempDir(), "c.yaml"), document("z", "file "+onAll)),
	})
	host.Put("b", initializers("b "+onAll, "imposed failurePolicy: Ignore, "+onAll))
	host.Put("a", initializers("a "+onAll))
	testkit.Must(t, gates(t, run(t, s), "imposed,file,a,b")())
	if step, err := s.PolicyFor(t.Context(), create(workloads, "prod"), objects, "imposed.example.com"); err != nil || step.FailurePolicy != "Fail" {
		t.Errorf("a configuration weakened an imposed initializer: %+v, %v", step, err)
	}

	host.Put("a", initializers("changed "+onAll))
	host.Delete("b")
	testkit.Eventually(t, gates(t, s, "imposed,file,changed"))
}

func TestBeforeLoading(t *testing.T) {
	_, s := withHost(t, hosttest.Faults{}, time.Millisecond, Options{})
	testkit.Must(t, refuses(t, s, initialization.CauseConfigurationPending, "not loaded yet")())
	if _, err := s.PolicyFor(t.Context(), create(workloads, "prod"), objects, "a.example.com"); err == nil {
		t.Error("PolicyFor answered with the defaults")
	}
	if _, err := s.Match(t.Context(), create(workloads, "prod"), objects, false); err != nil {
		t.Errorf("a resource that cannot be gated had to wait: %v", err)
	}
}

func TestFailsClosedAndRecovers(t *testing.T) {
	const forbidden, missing, broken = http.StatusForbidden, http.StatusNotFound, http.StatusInternalServerError
	for name, c := range map[string]struct {
		faults hosttest.Faults
		later  bool
		want   string
	}{
		"list forbidden":             {hosttest.Faults{List: forbidden}, false, "forbids this server to list initializerconfigurations.vestibule.dev"},
		"watch forbidden":            {hosttest.Faults{Watch: forbidden}, false, "forbids this server to watch initializerconfigurations.vestibule.dev"},
		"discovery fails":            {hosttest.Faults{List: missing, Discovery: broken, Definition: missing}, false, "cannot list"},
		"the CRD is not served yet":  {hosttest.Faults{List: missing, Discovery: missing}, false, "cannot list"},
		"the host breaks":            {hosttest.Faults{List: broken, Watch: broken}, true, "cannot list"},
		"a restarting host forbids":  {hosttest.Faults{List: forbidden, Watch: forbidden, Discovery: missing, Definition: forbidden}, true, "forbids this server to list"},
		"permission to watch is cut": {hosttest.Faults{Watch: forbidden}, true, "forbids this server to watch"},
	} {
		t.Run(name, func(t *testing.T) {
			host, s := withHost(t, hosttest.Faults{}, time.Millisecond, Options{})
			host.Put("a", initializers("a "+onAll))
			if !c.later {
				host.Set(c.faults)
			}
			run(t, s)
			if c.later {
				testkit.Eventually(t, gates(t, s, "a"))
				host.Set(c.faults)
			}
			testkit.Eventually(t, refuses(t, s, initialization.CauseConfigurationFailure, c.want))
			host.Put("b", initializers("b "+onAll))
			host.Set(hosttest.Faults{})
			testkit.Eventually(t, gates(t, s, "a,b"))
		})
	}
}

func TestCRDComesAndGoes(t *testing.T) {
	for name, faults := range map[string]hosttest.Faults{
		"404": hosttest.Absent,
		"403": {List: http.StatusForbidden, Discovery: http.StatusNotFound, Definition: http.StatusForbidden},
	} {
		t.Run(name, func(t *testing.T) {
			host, s := withHost(t, faults, time.Minute, Options{})
			testkit.Must(t, gates(t, run(t, s), "")())
			host.Put("a", initializers("a "+onAll))
			host.Set(hosttest.Faults{})
			testkit.Eventually(t, gates(t, s, "a"))
			host.Set(hosttest.Absent)
			testkit.Eventually(t, gates(t, s, ""))
		})
	}
}

func TestNoCreateSlipsPastAnExpectedWrite(t *testing.T) {
	for name, faults := range map[string]hosttest.Faults{
		"watched":               {},
		"the watch is silent":   {Silent: true},
		"the cache is not warm": {Watch: http.StatusTooManyRequests},
	} {
		t.Run(name, func(t *testing.T) {
			host, s := withHost(t, hosttest.Absent, time.Minute, Options{})
			testkit.Must(t, gates(t, run(t, s), "")())
			host.Set(faults) // The first write follows the CRD at once.
			for range 5 {
				s.Expect(host.Put("a", initializers("a "+onAll)))
				testkit.Must(t, gates(t, s, "a")())
				s.Expect(host.Delete("a"))
				testkit.Must(t, gates(t, s, "")())
			}
		})
	}
}

func TestInvalidObjectAffectsOnlyWhatItMatches(t *testing.T) {
	for name, fault := range map[string]string{
		"condition":  "matchConditions: [{name: c, expression: 'object.'}]",
		"selector":   "objectSelector: {matchLabels: {'not a key': x}}",
		"wrong type": "timeoutSeconds: soon",
	} {
		t.Run(name, func(t *testing.T) {
			host, s := withHost(t, hosttest.Faults{}, time.Minute, Options{})
			host.Put("bad", initializers("a "+fault+", "+onWorkloads))
			host.Put("good", initializers("b "+onAll))
			if err := gates(t, run(t, s), "")(); !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), `InitializerConfiguration "bad"`) {
				t.Errorf("got %v, want a 403 that names the configuration", err)
			}
			steps, err := s.Match(t.Context(), create(corev1.SchemeGroupVersion.WithResource("configmaps"), "prod"), objects, true)
			if err != nil || names(steps) != "b" {
				t.Errorf("an unrelated create got %q, %v", names(steps), err)
			}
			s.Expect(host.Put("bad", initializers("a failurePolicy: Ignore, "+fault+", "+onWorkloads)))
			if name == "wrong type" { // That step has no deadline to be skipped at.
				testkit.Must(t, gates(t, s, "b")())
			} else {
				testkit.Must(t, gates(t, s, "a,b")())
			}
		})
	}
}
