package hostapi_test

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/vestibule/vestibule/internal/hostapi"
	"github.com/vestibule/vestibule/internal/hostapi/hosttest"
	"github.com/vestibule/vestibule/internal/testkit"
)

func TestAnOlderHostIsReadInItsOwnVersion(t *testing.T) {
	t.Parallel()
	policies := hostapi.WatchOf(&registrationv1.MutatingAdmissionPolicy{}, "v1beta1", "v1alpha1")
	host := hosttest.New(t, policies.Resource.GroupResource().WithVersion("v1alpha1"), "MutatingAdmissionPolicy", hosttest.Faults{})
	target, err := url.Parse(host.Config.Host)
	testkit.Must(t, err)
	onlyAlpha := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.Contains(r.URL.Path, "/v1alpha1") {
			http.NotFound(w, r)
			return
		}
		httputil.NewSingleHostReverseProxy(target).ServeHTTP(w, r)
	}))
	t.Cleanup(onlyAlpha.Close)

	host.Put("listed", "{}")
	client := kubernetes.NewForConfigOrDie(&rest.Config{Host: onlyAlpha.URL})
	s := &server{factory: informers.NewSharedInformerFactory(client, 0)}
	hostapi.NewInformers(s.factory, client).Need("Policy", policies)
	s.factory.Start(t.Context().Done())
	t.Cleanup(s.factory.Shutdown)
	testkit.Eventually(t, s.has("listed"))
	host.Put("watched", "{}")
	testkit.Eventually(t, s.has("watched"))
}
