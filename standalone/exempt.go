package standalone

import (
	"context"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/vestibule/vestibule/apis/v1alpha1"
)

type mutatorValidator interface {
	admission.MutationInterface
	admission.ValidationInterface
}

// exempting is an admission chain that a few requests skip.
type exempting struct{ mutatorValidator }

func (e exempting) Admit(ctx context.Context, a admission.Attributes, o admission.ObjectInterfaces) error {
	if isExempt(a) {
		return nil
	}
	return e.mutatorValidator.Admit(ctx, a, o)
}

func (e exempting) Validate(ctx context.Context, a admission.Attributes, o admission.ObjectInterfaces) error {
	if isExempt(a) {
		return nil
	}
	return e.mutatorValidator.Validate(ctx, a, o)
}

func isExempt(a admission.Attributes) bool {
	switch resource := a.GetResource().GroupResource(); {
	case resource.Group == authenticationv1.GroupName || resource.Group == authorizationv1.GroupName:
		// Reviews store nothing, and a policy or webhook for every resource would break kubectl auth.
		return true
	case a.GetUserInfo().GetName() != user.APIServerUser:
		return false
	case resource == apiextensionsv1.Resource("customresourcedefinitions"):
		// Admission waits for the configurations, which cannot be read until the server's own CRDs are served.
		return schema.ParseGroupResource(a.GetName()).Group == v1alpha1.InitializerConfigurations.Group
	default:
		// If namespaces are gated, the server would not be ready before an initializer had reached it.
		return resource == corev1.Resource("namespaces") && a.GetName() == metav1.NamespaceDefault && a.GetOperation() == admission.Create
	}
}
