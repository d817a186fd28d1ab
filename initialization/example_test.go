package initialization_test

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/vestibule/vestibule/initialization"
)

func Example() {
	// A watch for vestibule.dev/pending=owner.example.com delivers this.
	obj := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
		Name:   "settings",
		Labels: map[string]string{initialization.Label: "owner.example.com"},
		Annotations: map[string]string{
			initialization.Annotation: `{"pending":[{"name":"owner.example.com"}],"token":"7c1f","creator":{"username":"alice"}}`,
		},
	}}

	state, err := initialization.Read(obj)
	if err != nil {
		panic(err)
	}
	obj.Data = map[string]string{"owner": state.Creator.Username}
	if err := initialization.Complete(obj, "owner.example.com"); err != nil {
		panic(err)
	}

	// An update with obj now stores the edit and reveals the object.
	fmt.Println(obj.Annotations[initialization.Annotation])
	// Output: {"pending":[],"token":"7c1f","creator":{"username":"alice"}}
}

func ExampleOptIn() {
	var config *rest.Config // from clientcmd or rest.InClusterConfig
	configMaps := kubernetes.NewForConfigOrDie(initialization.OptIn(config)).CoreV1().ConfigMaps("default")

	ctx := context.Background()
	obj, err := configMaps.Get(ctx, "settings", metav1.GetOptions{})
	if err != nil {
		panic(err)
	}
	if err := initialization.Reject(obj, "owner.example.com", errors.New("it has no owner")); err != nil {
		panic(err)
	}
	if _, err := configMaps.Update(ctx, obj, metav1.UpdateOptions{}); err != nil {
		panic(err)
	}
}
