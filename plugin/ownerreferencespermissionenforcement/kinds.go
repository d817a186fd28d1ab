package ownerreferencespermissionenforcement

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"

	"github.com/vestibule/vestibule/internal/hostapi"
)

const (
	kindsKept    = 256
	kindsKeptFor = 30 * time.Second
)

// kinds finds an owner's resource. The generic initializer's RESTMapper will not do: it knows only
// the host's kinds, and learns of a new one up to 30 seconds late.
type kinds struct {
	servers []rest.Interface
	// found holds only successes, so that a kind is known from the moment it is installed.
	found *cache.LRUExpireCache
}

func newKinds(servers ...rest.Interface) *kinds {
	return &kinds{servers: servers, found: cache.NewLRUExpireCache(kindsKept)}
}

// resources returns those of the first server that has the kind, and none if no server has it.
func (k *kinds) resources(ctx context.Context, apiVersion, kind string) ([]*meta.RESTMapping, error) {
	gv, ok := parse(apiVersion)
	if !ok {
		return nil, nil
	}
	if found, ok := k.found.Get(gv.WithKind(kind)); ok {
		return found.([]*meta.RESTMapping), nil
	}
	for _, server := range k.servers {
		found, err := hostapi.MappingsOf(ctx, server, gv.WithKind(kind))
		if err != nil {
			return nil, err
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
