// Package bootstrap makes the objects that every standalone server has.
//
// It reads before it writes, so a restart makes no write that a broken webhook could refuse.
// Replicas may run it at the same time.
package bootstrap

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	rbaclisters "k8s.io/client-go/listers/rbac/v1"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
)

// errRejected marks what no retry can cure.
var errRejected = errors.New("cannot install")

// InstallCRDs returns once crds are served. It fails if ctx ends or a CRD is invalid, and retries on all else.
func InstallCRDs(ctx context.Context, config *rest.Config, crds []*apiextensionsv1.CustomResourceDefinition) error {
	client, err := clientset.NewForConfig(config)
	if err != nil {
		return err
	}
	for _, step := range []func(context.Context, clientset.Interface, *apiextensionsv1.CustomResourceDefinition) error{ensureCRD, checkServed} {
		for _, crd := range crds {
			if err := retry(ctx, func() error { return step(ctx, client, crd) }); err != nil {
				return err
			}
		}
	}
	return nil
}

// InstallDefaults returns once the default namespace and the roles exist. It retries until ctx ends.
func InstallDefaults(ctx context.Context, config *rest.Config, roles []*rbacv1.ClusterRole) error {
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	return retry(ctx, func() error { return errors.Join(ensureNamespace(ctx, client), ensureRoles(client.RbacV1(), roles)) })
}

// InstallBindings returns once the default bindings exist, and the authorizer's cache has them. It retries until ctx ends.
func InstallBindings(ctx context.Context, config *rest.Config, cached rbaclisters.ClusterRoleBindingLister) error {
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	return retry(ctx, func() error { return ensureBindings(client.RbacV1(), cached) })
}

// retry pauses for about a tenth of the time that it has spent, since a start waits for each pause.
func retry(ctx context.Context, step func() error) error {
	delay := wait.Backoff{Duration: 5 * time.Millisecond, Factor: 1.1, Steps: math.MaxInt, Cap: 2 * time.Second}.DelayFunc()
	quietUntil := time.Now().Add(5 * time.Second)
	return delay.Until(ctx, true, true, func(ctx context.Context) (bool, error) {
		err := step()
		if err == nil || errors.Is(err, errRejected) {
			return true, err
		}
		if time.Now().After(quietUntil) {
			klog.FromContext(ctx).Error(err, "Cannot finish setting up the server; retrying")
		}
		return false, nil
	})
}

func ensureNamespace(ctx context.Context, client kubernetes.Interface) error {
	namespaces := client.CoreV1().Namespaces()
	_, err := namespaces.Get(ctx, metav1.NamespaceDefault, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		_, err = namespaces.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: metav1.NamespaceDefault}}, metav1.CreateOptions{})
	}
	return err
}

func ensureCRD(ctx context.Context, clients clientset.Interface, want *apiextensionsv1.CustomResourceDefinition) error {
	client := clients.ApiextensionsV1().CustomResourceDefinitions()
	stored, err := client.Get(ctx, want.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		_, err = client.Create(ctx, want, metav1.CreateOptions{})
	case err != nil:
	case stored.DeletionTimestamp != nil:
		return fmt.Errorf("the CRD %s is still being deleted", want.Name)
	case !equality.Semantic.DeepEqual(stored.Spec, want.Spec):
		stored.Spec = want.Spec
		_, err = client.Update(ctx, stored, metav1.UpdateOptions{})
	}
	if apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) {
		return fmt.Errorf("%w the CRD %s: %w", errRejected, want.Name, err)
	}
	return err
}

// checkServed succeeds when a CRD is established and this replica's discovery lists it.
func checkServed(ctx context.Context, client clientset.Interface, want *apiextensionsv1.CustomResourceDefinition) error {
	name := want.Name
	crd, err := client.ApiextensionsV1().CustomResourceDefinitions().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	if apihelpers.IsCRDConditionFalse(crd, apiextensionsv1.NamesAccepted) {
		return nameConflict(ctx, client, crd)
	}
	for _, version := range crd.Spec.Versions {
		if !version.Served {
			continue
		}
		list, err := client.Discovery().ServerResourcesForGroupVersion(crd.Spec.Group + "/" + version.Name)
		if err != nil || !slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Name == crd.Spec.Names.Plural }) {
			return errors.Join(fmt.Errorf("the CRD %s is not established", name), err)
		}
	}
	return nil
}

// nameConflict explains why a CRD's names are not accepted. The condition alone may be about the names that an earlier start gave it.
func nameConflict(ctx context.Context, client clientset.Interface, crd *apiextensionsv1.CustomResourceDefinition) error {
	all, err := client.ApiextensionsV1().CustomResourceDefinitions().List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, other := range all.Items {
		if other.Name == crd.Name || other.Spec.Group != crd.Spec.Group {
			continue
		}
		if taken := sharedNames(crd.Spec.Names, other.Status.AcceptedNames); taken.Len() > 0 {
			return fmt.Errorf("%w the CRD %s: %q is already in use by %s", errRejected, crd.Name, sets.List(taken)[0], other.Name)
		}
	}
	return fmt.Errorf("the names of the CRD %s are not accepted yet", crd.Name)
}

func sharedNames(a, b apiextensionsv1.CustomResourceDefinitionNames) sets.Set[string] {
	resources := sets.New(a.ShortNames...).Insert(a.Plural, a.Singular).Intersection(sets.New(b.ShortNames...).Insert(b.Plural, b.Singular))
	return resources.Union(sets.New(a.Kind, a.ListKind).Intersection(sets.New(b.Kind, b.ListKind)))
}
