package adapter

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// cacheWait is how long a request waits for a cold cache.
const cacheWait = 5 * time.Second

// Caches keeps a plugin from deciding before its informers have synced.
// The zero value has nothing to wait for.
type Caches struct {
	needs []need
	warm  atomic.Bool
}

type need struct {
	resource string
	synced   func() bool
}

// Need adds a cache of the named resource. Call it while the plugin is being initialized.
func (c *Caches) Need(resource string, synced func() bool) {
	c.needs = append(c.needs, need{resource, synced})
}

// Wait returns nil once every cache has synced, or a 503 if that takes too long.
func (c *Caches) Wait(ctx context.Context, plugin string) error {
	if len(c.needs) == 0 || c.warm.Load() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, cacheWait)
	defer cancel()
	for _, n := range c.needs {
		synced := func(context.Context) (bool, error) { return n.synced(), nil }
		if wait.PollUntilContextCancel(ctx, 20*time.Millisecond, true, synced) != nil {
			return Unavailable(plugin, fmt.Errorf("%[1]s have not been loaded yet; if this lasts, check that the server may list and watch %[1]s", n.resource))
		}
	}
	c.warm.Store(true)
	return nil
}
