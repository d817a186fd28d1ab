package standalone

import (
	"context"
	"slices"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/vestibule/vestibule/apis/v1alpha1"
	"github.com/vestibule/vestibule/initialization"
)

type mutatorValidator interface {
	admission.MutationInterface
	admission.ValidationInterface
}

// exempting is an admission chain that a few requests skip.
type exempting struct {
	mutatorValidator
	// roles are those that the server makes.
	roles []*rbacv1.ClusterRole
}

func (e exempting) Admit(ctx context.Context, a admission.Attributes, o admission.ObjectInterfaces) error {
	if e.isExempt(a) {
		return nil
	}
	return e.mutatorValidator.Admit(ctx, a, o)
}

func (e exempting) Validate(ctx context.Context, a admission.Attributes, o admission.ObjectInterfaces) error {
	if e.isExempt(a) {
		return nil
	}
	return e.mutatorValidator.Validate(ctx, a, o)
}

func (e exempting) isExempt(a admission.Attributes) bool {
	switch resource := a.GetResource().GroupResource(); {
	case resource.Group == authenticationv1.GroupName || resource.Group == authorizationv1.GroupName:
		// Reviews store nothing, and a policy or webhook for every resource would break kubectl auth.
		return true
	case a.GetUserInfo().GetName() != user.APIServerUser:
		return false
	case resource == apiextensionsv1.Resource("customresourcedefinitions"):
		// Admission waits for the configurations, which cannot be read until the server's own CRDs are served.
		return schema.ParseGroupResource(a.GetName()).Group == v1alpha1.InitializerConfigurations.Group
	case resource == rbacv1.Resource("clusterroles"):
		// A start may have rules to add, and a broken webhook or a gate would keep the server unready.
		old, updates := a.GetOldObject().(metav1.Object)
		if updates && initialization.IsPending(old) {
			return false
		}
		return slices.ContainsFunc(e.roles, func(role *rbacv1.ClusterRole) bool { return role.Name == a.GetName() })
	default:
		// If namespaces are gated, the server would not be ready before an initializer had reached it.
		return resource == corev1.Resource("namespaces") && a.GetName() == metav1.NamespaceDefault && a.GetOperation() == admission.Create
	}
}
