package vestibuletest_test

import (
	"context"
	"fmt"
	"log"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/vestibule/vestibule/vestibuletest"
)

// In a test, Start does the same as New, and stops the server when the test ends.
func Example() {
	s, err := vestibuletest.New(vestibuletest.Config{})
	if err != nil {
		log.Fatal(err)
	}
	settings := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "settings"}}

	alice := kubernetes.NewForConfigOrDie(s.User("alice"))
	_, err = alice.CoreV1().ConfigMaps("default").Create(context.Background(), settings, metav1.CreateOptions{})
	fmt.Println(err)

	admin := kubernetes.NewForConfigOrDie(s.Admin())
	_, err = admin.CoreV1().ConfigMaps("default").Create(context.Background(), settings, metav1.CreateOptions{})
	fmt.Println(err)

	if err := s.Stop(); err != nil {
		log.Fatal(err)
	}
	// Output:
	// configmaps is forbidden: User "alice" cannot create resource "configmaps" in API group "" in the namespace "default"
	// <nil>
}
