package adoption_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/vestibule/vestibule/internal/testkit"
	"github.com/vestibule/vestibule/test/internal/cluster"
	"github.com/vestibule/vestibule/vestibuletest"
)

func TestReadyOnlyWithTheHostsAuthorities(t *testing.T) {
	ctx, host := t.Context(), vestibuletest.Start(t, vestibuletest.Config{})
	client := corev1client.NewForConfigOrDie(host.Admin())
	_, err := client.Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: metav1.NamespaceSystem}}, metav1.CreateOptions{})
	if !apierrors.IsAlreadyExists(err) {
		testkit.Must(t, err)
	}
	// An authority that cannot load makes the first moments of a server last.
	const key = "requestheader-client-ca-file"
	published, err := client.ConfigMaps(metav1.NamespaceSystem).Create(ctx, &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: "extension-apiserver-authentication"}, Data: map[string]string{key: "not a certificate"},
	}, metav1.CreateOptions{})
	testkit.Must(t, err)

	ready := cluster.Answers(start(t, host, "/readyz?exclude=host-authorities"), "/readyz")
	if ready(ctx) == nil {
		t.Fatal("the server is ready, but would take the host's requests for anonymous ones")
	}

	proxy, err := cluster.NewCA(t.TempDir(), "proxy")
	testkit.Must(t, err)
	published.Data[key] = string(proxy.PEM)
	_, err = client.ConfigMaps(metav1.NamespaceSystem).Update(ctx, published, metav1.UpdateOptions{})
	testkit.Must(t, err)
	testkit.Eventually(t, func() error { return ready(ctx) })
}
