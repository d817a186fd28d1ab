package hostapi

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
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
	if served, err := IsServed(ctx, discovery, resource); served || err != nil {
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

// IsServed reports whether a server's discovery has the resource.
func IsServed(ctx context.Context, discovery rest.Interface, resource schema.GroupVersionResource) (bool, error) {
	resources, err := discover(ctx, discovery, resource.GroupVersion())
	return slices.ContainsFunc(resources, func(r metav1.APIResource) bool { return r.Name == resource.Resource }), err
}

// MappingsOf returns the resources in which a server keeps a kind, which may be none.
func MappingsOf(ctx context.Context, discovery rest.Interface, kind schema.GroupVersionKind) (mappings []*meta.RESTMapping, err error) {
	resources, err := discover(ctx, discovery, kind.GroupVersion())
	for _, r := range resources {
		if r.Kind == kind.Kind && !strings.Contains(r.Name, "/") {
			mapping := &meta.RESTMapping{Resource: kind.GroupVersion().WithResource(r.Name), GroupVersionKind: kind, Scope: meta.RESTScopeRoot}
			if r.Namespaced {
				mapping.Scope = meta.RESTScopeNamespace
			}
			mappings = append(mappings, mapping)
		}
	}
	return mappings, err
}

func discover(ctx context.Context, discovery rest.Interface, groupVersion schema.GroupVersion) ([]metav1.APIResource, error) {
	list := &metav1.APIResourceList{}
	err := discovery.Get().AbsPath(pathOf(groupVersion)).Do(ctx).Into(list)
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return list.APIResources, err
}

func pathOf(groupVersion schema.GroupVersion) string {
	if groupVersion.Group == "" {
		return "/api/" + groupVersion.Version
	}
	return "/apis/" + groupVersion.String()
}

// Forbidden returns the error that tells an operator which permission the server lacks.
func Forbidden(verb string, resource schema.GroupVersionResource) error {
	return fmt.Errorf("the host forbids this server to %s %s; grant its account list and watch on that resource", verb, resource.GroupResource())
}

// WarnAbsent logs that the host does not serve resource.
func WarnAbsent(resource schema.GroupVersionResource) {
	klog.Warningf("The host does not serve %s in version %s; that API counts as empty until it appears", resource.GroupResource(), resource.Version)
}
