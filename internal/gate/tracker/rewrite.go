package tracker

import (
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/value"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/codec/plaintext"
)

const (
	rewriters = 4
	// keyCheckEvery is how soon the pending objects follow an encryption key that changes while the server runs.
	keyCheckEvery = 5 * time.Second
	// keyChangeSettle lets the writes that began under the old key arrive.
	keyChangeSettle = time.Second
)

// keepCurrent rewrites the pending objects at once, and again whenever the encryption key has changed, until ctx ends.
func (r *resource) keepCurrent(ctx context.Context, b *Backend) {
	for ctx.Err() == nil {
		changed := keyChanged(ctx, b.Detour.config.Transformer)
		round, cancel := context.WithCancel(ctx)
		go r.rewriteAll(round, b, r.keys())
		_ = wait.PollUntilContextCancel(ctx, keyCheckEvery, false, changed) // It fails only when ctx ends.
		cancel()
		pause(ctx, keyChangeSettle)
	}
}

// keyChanged returns a condition that holds once the present key is not known to be the one that encrypts.
// Nothing announces a reloaded configuration or a KMS plugin's new key, but a value that was encrypted before then reads as stale.
func keyChanged(ctx context.Context, t value.Transformer) wait.ConditionWithContextFunc {
	const probe = "vestibule key probe"
	sealed, sealErr := t.TransformToStorage(ctx, []byte(probe), value.DefaultContext(probe))
	return func(ctx context.Context) (bool, error) {
		if sealErr != nil {
			return true, nil
		}
		_, stale, err := t.TransformFromStorage(ctx, sealed, value.DefaultContext(probe))
		return stale || err != nil, nil
	}
}

// rewriteAll brings the pending objects to the current encryption key and storage version. An administrator does
// that for the others by writing back what a list returns, and then drops the old key or version.
func (r *resource) rewriteAll(ctx context.Context, b *Backend, keys []string) {
	for failures := 0; len(keys) > 0; failures++ {
		errs := make([]error, len(keys))
		workqueue.ParallelizeUntil(ctx, rewriters, len(keys), func(i int) {
			if errs[i] = b.rewrite(ctx, keys[i]); errs[i] == nil {
				keys[i] = ""
			}
		})
		if ctx.Err() != nil {
			return
		}
		first := slices.IndexFunc(errs, func(err error) bool { return err != nil })
		if first < 0 {
			klog.Background().Info("The pending objects have the current encryption key and storage version", "resource", r.name)
			return
		}
		keys = slices.DeleteFunc(keys, func(key string) bool { return key == "" })
		klog.Background().V(min(failures, 2)).Info("Cannot rewrite some pending objects yet, so keep the old encryption key and storage version",
			"resource", r.name, "count", len(keys), "key", plaintext.Line(keys[0]), "reason", plaintext.Line(errs[first].Error()))
		pause(ctx, backoff(failures))
	}
}

// rewrite stores a pending object as it is. Storage writes nothing unless what it has is stale.
func (b *Backend) rewrite(ctx context.Context, key string) error {
	err := b.Storage.GuaranteedUpdate(ctx, key, b.New(), true, nil, func(stored runtime.Object, response storage.ResponseMeta) (runtime.Object, *uint64, error) {
		obj, err := meta.Accessor(stored)
		if err == nil && !initialization.IsPending(obj) {
			err = errUnchanged
		}
		return stored, new(uint64(max(response.TTL, 0))), err
	}, nil)
	if errors.Is(err, errUnchanged) {
		return nil
	}
	return err
}
