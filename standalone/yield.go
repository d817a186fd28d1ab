package standalone

import (
	"context"
	"fmt"
	"path"
	"slices"

	clientv3 "go.etcd.io/etcd/client/v3"
	coordinationv1 "k8s.io/api/coordination/v1"
	eventsv1 "k8s.io/api/events/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/storage/storagebackend"
	"k8s.io/klog/v2"
)

// yieldingGroups are the built-in groups that a data directory or an embedder may have defined for itself.
// That definition is served in their place, since its objects have the same keys and may not fit the built-in types.
var yieldingGroups = []string{coordinationv1.GroupName, eventsv1.GroupName}

// yieldedGroups returns those of yieldingGroups that an API, one of the embedder's CRDs or a stored CRD is in.
func (o *Options) yieldedGroups(ctx context.Context, crds []*apiextensionsv1.CustomResourceDefinition) (sets.Set[string], error) {
	names, err := storedCRDNames(ctx, o.Etcd.StorageConfig)
	if err != nil {
		return nil, fmt.Errorf("listing the stored CRDs: %w", err)
	}
	for _, crd := range crds {
		names.Insert(crd.Name)
	}
	yielded := sets.New[string]()
	for _, name := range sets.List(names) {
		if group := schema.ParseGroupResource(name).Group; slices.Contains(yieldingGroups, group) {
			yielded.Insert(group)
			klog.FromContext(ctx).Info("A CRD is served in the place of a built-in group; to get the group, delete the CRD with its objects, and restart", "crd", name, "group", group)
		}
	}
	for _, api := range o.APIs {
		if group := api.StorageVersion.Group; slices.Contains(yieldingGroups, group) {
			yielded.Insert(group)
		}
	}
	return yielded, nil
}

// storedCRDNames asks etcd itself, since the answer decides which stores are made.
func storedCRDNames(ctx context.Context, config storagebackend.Config) (sets.Set[string], error) {
	client, err := dialEtcd(config.Transport)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	prefix := path.Join("/", config.Prefix, apiextensionsv1.GroupName, "customresourcedefinitions") + "/"
	stored, err := client.Get(ctx, prefix, clientv3.WithPrefix(), clientv3.WithKeysOnly())
	if err != nil {
		return nil, err
	}
	names := sets.New[string]()
	for _, kv := range stored.Kvs {
		names.Insert(path.Base(string(kv.Key)))
	}
	return names, nil
}
