package store

import (
	"context"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/kubernetes"
)

// Self is a server's client of itself. Resources are declared before there is one, and use it only in requests.
type Self struct{ kubernetes.Interface }

// Served returns the resources that the server serves, once for each version, with Group and Version set.
func (s *Self) Served(ctx context.Context) ([]metav1.APIResource, error) {
	_, lists, err := discovery.ServerGroupsAndResourcesWithContext(ctx, discovery.NewDiscoveryClient(s.Discovery().RESTClient()))
	if err != nil {
		return nil, err
	}
	var served []metav1.APIResource
	for _, list := range lists {
		version, err := schema.ParseGroupVersion(list.GroupVersion)
		if err != nil {
			return nil, err
		}
		for _, resource := range list.APIResources {
			resource.Group, resource.Version = version.Group, version.Version
			served = append(served, resource)
		}
	}
	return slices.DeleteFunc(served, func(r metav1.APIResource) bool { return strings.Contains(r.Name, "/") }), nil
}
