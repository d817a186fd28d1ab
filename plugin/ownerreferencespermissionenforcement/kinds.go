package ownerreferencespermissionenforcement

import (
	"context"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/discovery"
)

const (
	kindsKept    = 256
	kindsKeptFor = 30 * time.Second
)

// kinds finds an owner's resource. The generic initializer's RESTMapper will not do: it knows only
// the host's kinds, and learns of a new one up to 30 seconds late.
type kinds struct {
	servers []discovery.DiscoveryInterface
	// found holds only successes, so that a kind is known from the moment it is installed.
	found *cache.LRUExpireCache
}

type resource struct {
	schema.GroupVersionResource
	namespaced bool
}

func newKinds(servers []discovery.DiscoveryInterface) *kinds {
	return &kinds{servers: servers, found: cache.NewLRUExpireCache(kindsKept)}
}

// resources returns those of the first server that has the kind, and none if no server has it.
func (k *kinds) resources(ctx context.Context, apiVersion, kind string) ([]resource, error) {
	gv, ok := parse(apiVersion)
	if !ok {
		return nil, nil
	}
	if found, ok := k.found.Get(gv.WithKind(kind)); ok {
		return found.([]resource), nil
	}
	prefix := "/apis"
	if gv.Group == "" {
		prefix = "/api"
	}
	for _, server := range k.servers {
		list := &metav1.APIResourceList{}
		if err := server.RESTClient().Get().AbsPath(prefix, gv.Group, gv.Version).Do(ctx).Into(list); err != nil && !apierrors.IsNotFound(err) {
			return nil, err
		}
		var found []resource
		for _, r := range list.APIResources {
			if r.Kind == kind && !strings.Contains(r.Name, "/") {
				found = append(found, resource{gv.WithResource(r.Name), r.Namespaced})
			}
		}
		if len(found) > 0 {
			k.found.Add(gv.WithKind(kind), found, kindsKeptFor)
			return found, nil
		}
	}
	return nil, nil
}

// parse accepts only what can be a group and a version, since they become a path that the server requests.
func parse(apiVersion string) (schema.GroupVersion, bool) {
	gv, err := schema.ParseGroupVersion(apiVersion)
	return gv, err == nil && len(validation.IsDNS1123Label(gv.Version)) == 0 &&
		(gv.Group == "" || len(validation.IsDNS1123Subdomain(gv.Group)) == 0)
}
