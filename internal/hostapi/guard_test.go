package hostapi_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/hostapi"
	"github.com/vestibule/vestibule/internal/hostapi/hosttest"
	"github.com/vestibule/vestibule/internal/testkit"
)

type allow struct{ *admission.Handler }

func (allow) Validate(context.Context, admission.Attributes, admission.ObjectInterfaces) error {
	return nil
}

// server is a plugin that needs mutating policies, as a server would run it.
type server struct {
	host     *hosttest.Host
	factory  informers.SharedInformerFactory
	validate func() error
	ready    func() error
}

func start(t *testing.T, faults hosttest.Faults) *server {
	t.Parallel()
	policies := hostapi.WatchOf(&registrationv1.MutatingAdmissionPolicy{}, "v1beta1", "v1alpha1")
	host := hosttest.New(t, policies.Resource, "MutatingAdmissionPolicy", faults)
	client := kubernetes.NewForConfigOrDie(host.Config)
	factory := informers.NewSharedInformerFactory(client, 0)
	needs := hostapi.NewInformers(factory, client)
	needs.Need("Policy", policies)
	plugin := needs.Decorate(allow{admission.NewHandler(admission.Create)}, "Policy")
	if _, mutates := plugin.(admission.MutationInterface); mutates {
		t.Error("a validator became a mutator")
	}
	factory.Start(t.Context().Done())
	t.Cleanup(factory.Shutdown)
	return &server{
		host:     host,
		factory:  factory,
		validate: func() error { return plugin.(admission.ValidationInterface).Validate(t.Context(), nil, nil) },
		ready:    func() error { return needs.Checks()[0].Check(nil) },
	}
}

func (s *server) has(name string) func() error {
	return func() error {
		_, err := s.factory.Admissionregistration().V1().MutatingAdmissionPolicies().Lister().Get(name)
		return err
	}
}

func (s *server) refuses(cause metav1.CauseType, text string) func() error {
	return func() error {
		err := s.validate()
		var status apierrors.APIStatus
		if !errors.As(err, &status) || status.Status().Code != http.StatusServiceUnavailable ||
			!apierrors.HasStatusCause(err, cause) || !strings.Contains(err.Error(), text) {
			return fmt.Errorf("got %w, want a 503 with cause %s and %q", err, cause, text)
		}
		return nil
	}
}

func TestAbsentAPIIsEmptyUntilItAppears(t *testing.T) {
	for name, faults := range map[string]hosttest.Faults{
		"404": hosttest.Absent,
		"403": {List: http.StatusForbidden, Discovery: http.StatusNotFound},
	} {
		t.Run(name, func(t *testing.T) {
			s := start(t, faults)
			testkit.Eventually(t, s.validate)
			if err := s.ready(); err != nil {
				t.Fatal(err)
			}
			s.host.Put("late", "{}")
			s.host.Set(hosttest.Faults{})
			testkit.Eventually(t, s.has("late"))
		})
	}
}

func TestForbiddenAPIFailsClosedAndRecovers(t *testing.T) {
	for name, c := range map[string]struct {
		faults hosttest.Faults
		verb   string
	}{
		"list":                {hosttest.Faults{List: http.StatusForbidden}, "list"},
		"watch":               {hosttest.Faults{Watch: http.StatusForbidden}, "watch"},
		"discovery fails too": {hosttest.Faults{List: http.StatusForbidden, Discovery: http.StatusInternalServerError}, "list"},
	} {
		t.Run(name, func(t *testing.T) {
			s := start(t, c.faults)
			want := c.verb + " mutatingadmissionpolicies.admissionregistration.k8s.io"
			testkit.Eventually(t, s.refuses(initialization.CauseConfigurationFailure, want))
			if err := s.ready(); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("readiness: got %v, want %q", err, want)
			}
			s.host.Set(hosttest.Faults{})
			testkit.Eventually(t, s.validate)
			testkit.Eventually(t, s.ready)
		})
	}
}

func TestPermissionRevokedLater(t *testing.T) {
	s := start(t, hosttest.Faults{})
	s.host.Put("first", "{}")
	testkit.Eventually(t, s.has("first"))
	s.host.Set(hosttest.Faults{List: http.StatusForbidden, Watch: http.StatusForbidden, Discovery: http.StatusNotFound})
	testkit.Eventually(t, s.refuses(initialization.CauseConfigurationFailure, "the host forbids"))
}

func TestBrokenHostIsNotAnAbsentAPI(t *testing.T) {
	s := start(t, hosttest.Faults{List: http.StatusNotFound, Discovery: http.StatusInternalServerError})
	if err := s.refuses(initialization.CauseConfigurationFailure, "cannot list mutatingadmissionpolicies")(); err != nil {
		t.Fatal(err)
	}
}
