package admit_test

import (
	"context"
	"errors"
	"fmt"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/admission"

	"github.com/vestibule/vestibule/admit"
)

var configMaps = admit.Resource{Version: "v1", Names: []string{"configmaps"}}

func Example() {
	team := admit.Mutate(configMaps, func(_ context.Context, req *admit.Request, obj, _ *corev1.ConfigMap) error {
		metav1.SetMetaDataLabel(&obj.ObjectMeta, "example.com/team", req.Namespace)
		return nil
	})

	var handler admit.Handler // an http.Handler
	if err := handler.Add("team.example.com", team); err != nil {
		panic(err)
	}
	mutating, _ := handler.Configurations("team", registrationv1.WebhookClientConfig{URL: new("https://localhost:9443")})
	webhook := mutating.Webhooks[0]
	fmt.Println(*webhook.ClientConfig.URL, webhook.Rules[0].Operations, *webhook.FailurePolicy)
	// Output: https://localhost:9443/mutate/team.example.com [CREATE UPDATE] Fail
}

func ExampleConfiguredPlugin() {
	type config struct {
		MaxKeys int `json:"maxKeys"`
	}
	factory := admit.ConfiguredPlugin(func(c config) ([]admit.Admitter, error) {
		if c.MaxKeys <= 0 {
			return nil, errors.New("maxKeys must be positive")
		}
		return []admit.Admitter{admit.Validate(configMaps, func(_ context.Context, _ *admit.Request, obj, _ *corev1.ConfigMap) error {
			if len(obj.Data) > c.MaxKeys {
				return fmt.Errorf("it has more than %d keys", c.MaxKeys)
			}
			return nil
		})}, nil
	})

	// Give the factory to AdmissionOptions.Register. The server calls it with the plugin's section.
	_, err := factory(nil)
	fmt.Println(err)
	// Output: maxKeys must be positive
}

type protect struct{ admit.DefaultValidator }

func (protect) Resource() admit.Resource {
	return admit.Resource{Version: "v1", Names: []string{"configmaps"}, ObjectType: &corev1.ConfigMap{}, Operations: []admission.Operation{admission.Delete}}
}

func (protect) Delete(_ context.Context, _ *admit.Request, old runtime.Object) error {
	if old.(*corev1.ConfigMap).Labels["example.com/protected"] == "true" {
		return errors.New("remove the label example.com/protected first")
	}
	return nil
}

func ExampleValidatorAdapter() {
	plugin, err := admit.Plugin(admit.ValidatorAdapter(protect{}))(nil)
	if err != nil {
		panic(err)
	}
	fmt.Println(plugin.Handles(admission.Create), plugin.Handles(admission.Delete))
	// Output: false true
}
