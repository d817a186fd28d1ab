package adapter

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/vestibule/vestibule/internal/hostapi"
)

// Cache keeps a plugin from deciding before its informer has synced. The zero value has nothing to wait for.
type Cache struct {
	resource string
	synced   func() bool
	warm     atomic.Bool
}

// Need names the informer's resource. Call it once, while the plugin is being initialized.
func (c *Cache) Need(resource string, synced func() bool) { c.resource, c.synced = resource, synced }

// Wait returns nil once the informer has synced, or a 503 if that takes too long.
func (c *Cache) Wait(ctx context.Context, plugin string) error {
	if c.synced == nil || c.warm.Load() {
		return nil
	}
	if !hostapi.Await(ctx, c.synced) {
		return Unavailable(plugin, fmt.Errorf("%[1]s have not been loaded yet; if this lasts, check that the server may list and watch %[1]s", c.resource))
	}
	c.warm.Store(true)
	return nil
}
