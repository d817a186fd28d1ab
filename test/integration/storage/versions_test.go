package storage_test

import (
	"context"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/vestibule/vestibule/internal/testkit"
)

// retire stops serving v2, and only then lets a reveal check pass.
func retire(s scene, stage func()) {
	var retired atomic.Bool
	validators.Store(s.plural, func(ctx context.Context, _ admission.Attributes) error {
		if info, _ := request.RequestInfoFrom(ctx); info.Verb != "create" && !retired.Load() {
			return apierrors.NewServiceUnavailable("not yet")
		}
		return nil
	})
	stage()
	s.redefine("[{op: replace, path: /spec/versions/1/served, value: false}]")
	s.await(s.as("v2").path(""), http.StatusNotFound)
	retired.Store(true)
}

func TestAStepIsSkippedInAnotherVersion(t *testing.T) {
	s := newScene(t)
	s.gate(quickIgnore)
	retire(s, func() { s.as("v2").stage("orphan", "", "") })
	testkit.Until(t, "it is revealed", func() bool { return strings.Contains(s.get(s.path("")).body, `"orphan"`) })
}

func TestAFailedObjectIsFinalizedInAnotherVersion(t *testing.T) {
	s := newScene(t)
	s.plant(s.key("failed"), s.object("failed", `,"uid":"1","finalizers":["cleanup.vestibule.dev/a.example.com"],"labels":{"vestibule.dev/pending":"a.example.com"},`+
		`"annotations":{"vestibule.dev/initializers":"{\"pending\":[{\"name\":\"a.example.com\"}],\"version\":\"v0\",\"result\":{\"code\":403}}"}`, ""))
	testkit.Until(t, "the server has acted", func() bool {
		stored := s.stored(s.key("failed"))
		return stored == "" || strings.Contains(stored, "deletionTimestamp")
	})
	s.get(s.path("/failed"+optIn)).want(http.StatusOK, "deletionTimestamp")
}

func TestAnExpiryKeepsFieldsThatAnotherVersionLacks(t *testing.T) {
	s := newScene(t)
	s.redefine(`[{op: replace, path: /spec/versions/0/storage, value: false}, {op: replace, path: /spec/versions/1/storage, value: true},
		{op: add, path: /spec/versions/0, value: {name: v0, served: true, storage: false, schema: {openAPIV3Schema: {type: object}}}},
		{op: add, path: /spec/versions/-, value: {name: v3, served: true, storage: false, schema: {openAPIV3Schema: {type: object}}}}]`)
	s.await(s.as("v3").path(""), http.StatusOK)
	s.gate("timeoutSeconds: 3, failurePolicy: Ignore") // The old storage lasts for another second.
	s = s.as("v2")
	s.post(s.path(""), s.object("whole", "", `,"spec":"kept"`)).want(http.StatusCreated, `"spec":"kept"`)
}
