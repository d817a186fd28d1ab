// Package controller is the work loop of standalone mode's controllers.
package controller

import (
	"context"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
)

// Controller syncs each key in its queue, again and again until that succeeds.
type Controller struct {
	Queue workqueue.TypedRateLimitingInterface[string]

	name   string
	sync   func(context.Context, string) error
	synced []cache.DoneChecker
}

// New returns a controller that is not yet running.
func New(name string, sync func(ctx context.Context, key string) error) *Controller {
	backoff := workqueue.NewTypedItemExponentialFailureRateLimiter[string](50*time.Millisecond, 10*time.Second)
	return &Controller{name: name, sync: sync, Queue: workqueue.NewTypedRateLimitingQueue(backoff)}
}

// Watch calls changed with each object that is added, updated or deleted. No key is synced before the informer is.
func (c *Controller) Watch(informer cache.SharedInformer, changed func(metav1.Object)) error {
	c.synced = append(c.synced, informer.HasSyncedChecker())
	_, err := informer.AddEventHandler(OnChange(changed))
	return err
}

// OnChange returns a handler that calls changed with each object that is added, updated or deleted.
func OnChange(changed func(metav1.Object)) cache.ResourceEventHandler {
	notify := func(obj any) {
		if tombstone, ok := obj.(cache.DeletedFinalStateUnknown); ok {
			obj = tombstone.Obj
		}
		changed(obj.(metav1.Object))
	}
	return cache.ResourceEventHandlerFuncs{AddFunc: notify, DeleteFunc: notify, UpdateFunc: func(_, obj any) { notify(obj) }}
}

// Run works until ctx ends.
func (c *Controller) Run(ctx context.Context, workers int) {
	context.AfterFunc(ctx, c.Queue.ShutDown)
	if !cache.WaitFor(ctx, "", c.synced...) {
		return
	}
	var running sync.WaitGroup
	for range workers {
		running.Go(func() {
			for c.next(ctx) {
			}
		})
	}
	running.Wait()
}

func (c *Controller) next(ctx context.Context) bool {
	key, stopped := c.Queue.Get()
	if stopped {
		return false
	}
	defer c.Queue.Done(key)
	err := c.sync(ctx, key)
	if err == nil {
		c.Queue.Forget(key)
		return true
	}
	if ctx.Err() == nil && !apierrors.IsConflict(err) {
		klog.FromContext(ctx).Info("Not done yet; retrying", "controller", c.name, "key", key, "reason", err)
	}
	c.Queue.AddRateLimited(key)
	return true
}
