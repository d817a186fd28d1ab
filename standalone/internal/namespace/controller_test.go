package namespace_test

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	testingclock "k8s.io/utils/clock/testing"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/testkit"
	"github.com/vestibule/vestibule/standalone/internal/namespace"
	"github.com/vestibule/vestibule/vestibuletest"
)

// The test's controller runs beside the server's own, as that of a replica whose clock is an hour ahead.
func TestFinalizersHoldOnlyAnAdmittedNamespaceForLong(t *testing.T) {
	ctx, config := t.Context(), initialization.OptIn(vestibuletest.Start(t, vestibuletest.Config{}).Admin())
	client := kubernetes.NewForConfigOrDie(config)
	factory, namespaces := informers.NewSharedInformerFactory(client, 0), client.CoreV1().Namespaces()
	controller, err := namespace.NewController(config, config, factory.Core().V1().Namespaces(), testingclock.NewFakePassiveClock(time.Now().Add(time.Hour)))
	testkit.Must(t, err)
	factory.Start(ctx.Done())
	go controller.Run(ctx, 1)

	for _, ns := range []metav1.ObjectMeta{
		{Name: "admitted"},
		{Name: "pending", Annotations: map[string]string{initialization.Annotation: `{"pending": [{"name": "absent.example.com"}]}`}},
	} {
		_, err := namespaces.Create(ctx, &corev1.Namespace{ObjectMeta: ns}, metav1.CreateOptions{})
		testkit.Must(t, err)
		content := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "held", Finalizers: []string{"example.com/keep"}}}
		_, err = client.CoreV1().ConfigMaps(ns.Name).Create(ctx, content, metav1.CreateOptions{})
		testkit.Must(t, err)
		testkit.Must(t, namespaces.Delete(ctx, ns.Name, metav1.DeleteOptions{}))
	}
	testkit.Until(t, "the pending namespace is gone", func() bool {
		_, err := namespaces.Get(ctx, "pending", metav1.GetOptions{})
		return apierrors.IsNotFound(err)
	})
	_, err = client.CoreV1().ConfigMaps("admitted").Get(ctx, "held", metav1.GetOptions{})
	testkit.Must(t, err)
}
