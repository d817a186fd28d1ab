// Package pendingnamespace keeps a namespace that waits for initializers to those who may initialize it.
package pendingnamespace

import (
	"context"
	"fmt"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/server"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	corev1listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/rest"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/gate/inflight"
)

// NewRule returns what goes in front of the config's admission chain, where no flag can turn it off.
// The client and the config's informers must see pending namespaces, as they do after [Show].
func NewRule(config *rest.Config, c *server.RecommendedConfig) (admission.ValidationInterface, error) {
	client, err := corev1client.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	return &rule{
		lister: c.SharedInformerFactory.Core().V1().Namespaces().Lister(),
		client: client.Namespaces(),
		access: inflight.Access{Authorizer: c.Authorization.Authorizer},
	}, nil
}

type rule struct {
	lister corev1listers.NamespaceLister
	client corev1client.NamespaceInterface
	access inflight.Access
}

var _ admission.ValidationInterface = (*rule)(nil)

func (*rule) Handles(admission.Operation) bool { return true }

// Validate refuses a write into a pending namespace by a user who may not initialize it. It runs
// after every mutator, so it sees a namespace that NamespaceAutoProvision has just made.
func (r *rule) Validate(ctx context.Context, a admission.Attributes, _ admission.ObjectInterfaces) error {
	name, resource := a.GetNamespace(), a.GetResource()
	if name == "" || resource.GroupResource() == corev1.Resource("namespaces") || resource.Group == authorizationv1.GroupName {
		return nil
	}
	// What an initializer put there may wait for initializers of its own. The gate guards their writes.
	if old, ok := a.GetOldObject().(metav1.Object); ok && a.GetOperation() == admission.Update && initialization.IsPending(old) {
		return nil
	}
	namespace, err := r.pending(ctx, name)
	if err != nil {
		return apierrors.NewServiceUnavailable(fmt.Sprintf("cannot tell whether namespace %q is ready: %v", name, err))
	}
	if namespace == nil {
		return nil
	}
	// The content is visible, so controllers may have to finalize it before the namespace can go.
	if namespace.DeletionTimestamp != nil && a.GetOperation() == admission.Update && inflight.OnlyLetsGo(a.GetObject(), a.GetOldObject()) {
		return nil
	}
	permitted, err := r.access.MayInitialize(ctx, a.GetUserInfo(), corev1.SchemeGroupVersion.WithResource("namespaces"), name, name)
	if err != nil || permitted {
		return err
	}
	return refusal(a, namespace)
}

// pending returns the namespace if it is pending. The cache is believed only of an active one:
// a write that follows the reveal must pass, and a terminating namespace may have been made anew.
func (r *rule) pending(ctx context.Context, name string) (*corev1.Namespace, error) {
	namespace, err := r.lister.Get(name)
	if err != nil || initialization.IsPending(namespace) || namespace.DeletionTimestamp != nil {
		namespace, err = r.client.Get(ctx, name, metav1.GetOptions{})
	}
	switch {
	case apierrors.IsNotFound(err):
		return nil, nil // NamespaceLifecycle's to judge
	case err != nil || !initialization.IsPending(namespace):
		return nil, err
	}
	return namespace, nil
}

func refusal(a admission.Attributes, namespace *corev1.Namespace) error {
	head := namespace.Labels[initialization.Label]
	reason := fmt.Errorf("namespace %q is waiting for initializer %q; until it is ready, only those who may initialize namespaces can write into it", namespace.Name, head)
	if state, _ := initialization.Read(namespace); namespace.DeletionTimestamp != nil || state != nil && state.Result != nil {
		reason = fmt.Errorf("namespace %q did not get past initializer %q, and is being deleted", namespace.Name, head)
	}
	err := apierrors.NewForbidden(a.GetResource().GroupResource(), a.GetName(), reason)
	err.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: initialization.CauseUninitialized, Field: head, Message: reason.Error()}}
	return err
}
