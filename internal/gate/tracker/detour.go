package tracker

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/storagebackend"
	"k8s.io/apiserver/pkg/storage/storagebackend/factory"
	"k8s.io/apiserver/pkg/storage/value"
	"k8s.io/apiserver/pkg/storage/value/encrypt/identity"
)

// A Detour leads past objects that cannot be decrypted or decoded. One of those fails every list and watch of its
// resource, which is right for clients: they would take it for deleted. But the others' deadlines must go on.
type Detour struct {
	config storagebackend.ConfigForResource
	// needed is raised when the backend's own storage fails to read an object.
	needed signal
}

type signal chan struct{}

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// lower reports whether the signal was raised.
func (s signal) lower() bool {
	select {
	case <-s:
		return true
	default:
		return false
	}
}

// NewDetour returns a detour, and the config for the backend's own storage, through which it learns that it is needed.
func NewDetour(config storagebackend.ConfigForResource) (*Detour, *storagebackend.ConfigForResource) {
	if config.Transformer == nil {
		config.Transformer = identity.NewEncryptCheckTransformer() // As the storage would choose.
	}
	d := &Detour{config: config, needed: make(signal, 1)}
	config.Codec, config.Transformer = reportingCodec{config.Codec, d.needed}, reportingTransformer{config.Transformer, d.needed}
	return d, &config
}

// untilNeeded returns a context that ends when the detour is needed. The end of a watch would come too late:
// a watch cache that meets an unreadable object tries again for 30 seconds, and its watchers hear nothing.
func (d *Detour) untilNeeded(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		select {
		case <-ctx.Done():
		case <-d.needed:
			d.needed.raise()
			cancel()
		}
	}()
	return ctx, cancel
}

// open returns storage without a cache, in which an unreadable object is an empty one. It lasts until ctx ends.
func (d *Detour) open(ctx context.Context, b *Backend) (storage.Interface, error) {
	config := d.config
	config.Codec, config.Transformer = blankingCodec{config.Codec, b.New}, blankingTransformer{config.Transformer}
	config.CompactionInterval = 0

	var s storage.Interface
	done := make(chan error, 1)
	go func() { // Dialling takes no context.
		opened, destroy, err := factory.Create(config, b.New, b.NewList, b.Prefix)
		if s = opened; err == nil {
			context.AfterFunc(ctx, destroy)
		}
		done <- err
	}()
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case err := <-done:
		return s, err
	}
}

type reportingCodec struct {
	runtime.Codec
	failed signal
}

func (c reportingCodec) Decode(data []byte, defaults *schema.GroupVersionKind, into runtime.Object) (runtime.Object, *schema.GroupVersionKind, error) {
	object, kind, err := c.Codec.Decode(data, defaults, into)
	if err != nil {
		c.failed.raise()
	}
	return object, kind, err
}

type reportingTransformer struct {
	value.Transformer
	failed signal
}

func (t reportingTransformer) TransformFromStorage(ctx context.Context, stored []byte, key value.Context) ([]byte, bool, error) {
	data, stale, err := t.Transformer.TransformFromStorage(ctx, stored, key)
	if err != nil {
		t.failed.raise()
	}
	return data, stale, err
}

type blankingCodec struct {
	runtime.Codec
	blank func() runtime.Object
}

func (c blankingCodec) Decode(data []byte, defaults *schema.GroupVersionKind, into runtime.Object) (runtime.Object, *schema.GroupVersionKind, error) {
	if object, kind, err := c.Codec.Decode(data, defaults, into); err == nil {
		return object, kind, nil
	}
	return c.blank(), nil, nil
}

type blankingTransformer struct{ value.Transformer }

func (t blankingTransformer) TransformFromStorage(ctx context.Context, stored []byte, key value.Context) ([]byte, bool, error) {
	if data, stale, err := t.Transformer.TransformFromStorage(ctx, stored, key); err == nil {
		return data, stale, nil
	}
	return nil, false, nil
}
