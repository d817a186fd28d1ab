package collector

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/pager"
)

func (c *Collector) at(o *object) metadata.ResourceInterface {
	return c.client.Resource(o.resource.GroupVersionResource).Namespace(o.namespace)
}

// read returns the object as it is stored, or nil if it is gone.
func (c *Collector) read(ctx context.Context, o *object) (*metav1.PartialObjectMetadata, error) {
	live, err := c.at(o).Get(ctx, o.name, metav1.GetOptions{})
	if saysGone(err, o.name) || err == nil && live.UID != o.uid {
		return nil, nil
	}
	return live, err
}

// update stores the owners and finalizers of live, unless the object has changed since that was read.
func (c *Collector) update(ctx context.Context, o *object, live *metav1.PartialObjectMetadata) error {
	type fields struct {
		ResourceVersion string                  `json:"resourceVersion"`
		OwnerReferences []metav1.OwnerReference `json:"ownerReferences"`
		Finalizers      []string                `json:"finalizers"`
	}
	patch, err := json.Marshal(map[string]fields{"metadata": {live.ResourceVersion, orNil(live.OwnerReferences), orNil(live.Finalizers)}})
	if err != nil {
		return err
	}
	if _, err = c.at(o).Patch(ctx, o.name, types.MergePatchType, patch, metav1.PatchOptions{}); saysGone(err, o.name) {
		return nil
	}
	return err
}

func orNil[T any](list []T) []T {
	if len(list) == 0 {
		return nil
	}
	return list
}

// search reads everything in a namespace, or everything at all if that is "", and returns what is wanted.
// With an error, it returns what it found in the resources that can be read.
func (c *Collector) search(ctx context.Context, namespace string, wanted func(*object) bool) ([]*object, error) {
	var (
		mu    sync.Mutex
		found []*object
	)
	err := inParallel(c.catalog.all(), func(r *resource) error {
		if namespace != "" && !r.namespaced {
			return nil
		}
		err := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return c.client.Resource(r.GroupVersionResource).Namespace(namespace).List(ctx, options)
		}).EachListItem(ctx, metav1.ListOptions{}, func(item runtime.Object) error {
			if o := newObject(r, item.(metav1.Object)); wanted(o) {
				mu.Lock()
				defer mu.Unlock()
				found = append(found, o)
			}
			return nil
		})
		if err != nil {
			return fmt.Errorf("listing %s: %w", r.GroupResource(), err)
		}
		return nil
	})
	return found, err
}

// inParallel calls do for every item, whatever fails, and returns the first few errors.
func inParallel[T any](items []T, do func(T) error) error {
	const reported = 3
	var group errgroup.Group
	group.SetLimit(workers)
	failures := make(chan error, reported)
	for _, item := range items {
		group.Go(func() error {
			if err := do(item); err != nil {
				select {
				case failures <- err:
				default:
				}
			}
			return nil
		})
	}
	err := group.Wait()
	for len(failures) > 0 {
		err = errors.Join(err, <-failures)
	}
	return err
}
