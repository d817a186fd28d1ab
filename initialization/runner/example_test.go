package runner_test

import (
	"context"
	"errors"
	"fmt"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/vestibule/vestibule/initialization/runner"
)

var configMaps = corev1.SchemeGroupVersion.WithResource("configmaps")

func setOwner(_ context.Context, req *runner.Request, obj *corev1.ConfigMap) error {
	if owner, set := obj.Annotations["example.com/owner"]; set && owner != req.Creator.Username {
		return runner.Reject(errors.New("you can only name yourself as the owner"))
	}
	metav1.SetMetaDataAnnotation(&obj.ObjectMeta, "example.com/owner", req.Creator.Username)
	return nil
}

func Example() {
	config, err := rest.InClusterConfig()
	if err != nil {
		panic(err)
	}
	if err := runner.Run(context.Background(), config, runner.New("owner.example.com", configMaps, setOwner)); err != nil {
		panic(err)
	}
}

// A function can be tested without a server.
func ExampleIsRejection() {
	obj := &corev1.ConfigMap{}
	for _, user := range []string{"alice", "bob"} {
		err := setOwner(context.Background(), &runner.Request{Creator: authenticationv1.UserInfo{Username: user}}, obj)
		fmt.Println(user, runner.IsRejection(err))
	}
	// Output:
	// alice false
	// bob true
}
