package scenario

import (
	"context"
	"net/http/httptest"
	"testing"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"

	"github.com/vestibule/vestibule/admit"
	"github.com/vestibule/vestibule/internal/testkit"
)

// RunAsWebhooks serves the admitters on loopback and runs the scenarios against
// a server that has the CRD. Then it stops serving, and checks that they fail closed.
func RunAsWebhooks(t *testing.T, admin *rest.Config) {
	for _, subset := range Subsets() {
		t.Run(subset.Name, func(t *testing.T) {
			Serve(t, admin, subset.Admitters)
			testkit.Eventually(t, func() error { return subset.Check(t, admin) })
		})
	}

	t.Run("all", func(t *testing.T) {
		server := Serve(t, admin, Admitters())
		dryRun := func(name string) error {
			_, err := dynamic.NewForConfigOrDie(admin).Resource(Gadgets).Namespace(metav1.NamespaceDefault).
				Create(t.Context(), object(t, name, "v1", `{}`), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
			return err
		}
		testkit.Eventually(t, func() error { return Subset{Admitters: Admitters()}.Check(t, admin) })
		Run(t, admin)

		server.Close()
		wantError(t, dryRun("unreachable"), 500, "failed calling webhook", "/mutate/")
	})
}

// Serve registers the admitters as webhooks until the test ends.
func Serve(t *testing.T, admin *rest.Config, admitters map[string]admit.Admitter) *httptest.Server {
	handler := &admit.Handler{}
	for name, admitter := range admitters {
		testkit.Must(t, handler.Add(name, admitter))
	}
	server := httptest.NewTLSServer(handler)
	t.Cleanup(server.Close)
	ca, err := cert.EncodeCertificates(server.Certificate())
	testkit.Must(t, err)

	mutating, validating := handler.Configurations("scenarios", registrationv1.WebhookClientConfig{URL: &server.URL, CABundle: ca})
	registration := kubernetes.NewForConfigOrDie(admin).AdmissionregistrationV1()
	_, err = registration.MutatingWebhookConfigurations().Create(t.Context(), mutating, metav1.CreateOptions{})
	testkit.Must(t, err)
	_, err = registration.ValidatingWebhookConfigurations().Create(t.Context(), validating, metav1.CreateOptions{})
	testkit.Must(t, err)
	t.Cleanup(func() {
		ctx := context.WithoutCancel(t.Context())
		testkit.Must(t, registration.MutatingWebhookConfigurations().Delete(ctx, mutating.Name, metav1.DeleteOptions{}))
		testkit.Must(t, registration.ValidatingWebhookConfigurations().Delete(ctx, validating.Name, metav1.DeleteOptions{}))
	})
	return server
}
