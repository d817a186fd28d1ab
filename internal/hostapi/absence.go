package hostapi

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
)

// IsAbsent reports whether a list failed with listErr because the host does not serve the resource.
// Seen says whether an earlier list succeeded.
//
// Authorization comes before routing, so a 403 can mean absence too. Only discovery can tell, and a failed
// discovery is not absence. A host that is restarting forbids everything, so once seen, only a 404 will do.
func IsAbsent(ctx context.Context, discovery rest.Interface, resource schema.GroupVersionResource, listErr error, seen bool) bool {
	if !apierrors.IsNotFound(listErr) && (seen || !apierrors.IsForbidden(listErr)) {
		return false
	}
	if served, err := isServed(ctx, discovery, resource); served || err != nil {
		return false
	}
	if scheme.Scheme.IsGroupRegistered(resource.Group) {
		return true
	}
	// Just after a server starts, its discovery lacks the CRDs that it has yet to read.
	// So the definition, where we may read it, has the last word.
	err := discovery.Get().AbsPath("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", resource.GroupResource().String()).Do(ctx).Error()
	return apierrors.IsNotFound(err) || apierrors.IsForbidden(err)
}

func isServed(ctx context.Context, discovery rest.Interface, resource schema.GroupVersionResource) (bool, error) {
	resources, err := Discover(ctx, discovery, resource.GroupVersion())
	return slices.ContainsFunc(resources, func(r metav1.APIResource) bool { return r.Name == resource.Resource }), err
}

// Discover returns the resources that the host serves in a version of a group, which may be none.
func Discover(ctx context.Context, discovery rest.Interface, groupVersion schema.GroupVersion) ([]metav1.APIResource, error) {
	prefix := "/apis"
	if groupVersion.Group == "" {
		prefix = "/api"
	}
	list := &metav1.APIResourceList{}
	err := discovery.Get().AbsPath(prefix, groupVersion.Group, groupVersion.Version).Do(ctx).Into(list)
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return list.APIResources, err
}

// Forbidden returns the error that tells an operator which permission the server lacks.
func Forbidden(verb string, resource schema.GroupVersionResource) error {
	return fmt.Errorf("the host forbids this server to %s %s; grant its account list and watch on that resource", verb, resource.GroupResource())
}

// WarnAbsent logs that the host does not serve resource.
func WarnAbsent(resource schema.GroupVersionResource) {
	klog.Warningf("The host does not serve %s in version %s; that API counts as empty until it appears", resource.GroupResource(), resource.Version)
}
