package chaos

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// history is every write that etcd made to an object of the kinds, taken from a watch of etcd itself.
type history struct {
	mu       sync.Mutex
	revision int64
	err      error
	lives    map[string]*life // by UID
	current  map[string]*life // by key
	// initialized counts the lives that have initializers.
	initialized int
}

// A life is the writes to one object.
type life struct {
	kind      *kind
	name, uid string
	versions  []version
}

// A version is one write. That of a deletion repeats the last form.
type version struct {
	meta
	spec     json.RawMessage
	revision int64
	// heard is when the watch told of it, which is after it was written.
	heard time.Time
	gone  bool
}

func record(t *testing.T, client *clientv3.Client) *history {
	h := &history{lives: map[string]*life{}, current: map[string]*life{}}
	// The client resumes the watch when a member dies, and the test compacts only what the watch has delivered.
	responses := client.Watch(t.Context(), "/registry/", clientv3.WithPrefix(), clientv3.WithRev(1))
	go func() {
		for response := range responses {
			h.mu.Lock()
			if err := response.Err(); err != nil {
				h.err = err
			}
			for _, e := range response.Events {
				h.add(e)
			}
			h.mu.Unlock()
		}
	}()
	return h
}

func (h *history) add(e *clientv3.Event) {
	h.revision = e.Kv.ModRevision
	key := string(e.Kv.Key)
	for _, k := range kinds {
		if !strings.HasPrefix(key, k.prefix()) {
			continue
		}
		v := version{revision: e.Kv.ModRevision, heard: time.Now(), gone: e.Type == clientv3.EventTypeDelete}
		var stored document
		if v.gone {
			stored = *h.current[key].last().document()
		} else if err := json.Unmarshal(e.Kv.Value, &stored); err != nil {
			h.err = fmt.Errorf("reading %s: %w", key, err)
		}
		v.meta, v.spec = stored.Metadata, stored.Spec
		l := h.lives[v.UID]
		if l == nil {
			l = &life{kind: k, name: v.Name, uid: v.UID}
			if h.lives[v.UID] = l; !k.checked() {
				h.initialized++
			}
		}
		l.versions = append(l.versions, v)
		if h.current[key] = l; v.gone {
			delete(h.current, key)
		}
	}
}

// progress returns the last revision heard of, and how many objects with initializers have been stored.
func (h *history) progress() (revision int64, objects int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.revision, h.initialized
}

// uidOf returns the UID of the object that has the name now, if there is one.
func (h *history) uidOf(k *kind, name string) string {
	h.mu.Lock()
	defer h.mu.Unlock()
	if l := h.current[k.prefix()+name]; l != nil {
		return l.uid
	}
	return ""
}

// catchUp waits until the history has all that was written before the call.
func (w *world) catchUp() error {
	var wanted int64
	return w.await(func(ctx context.Context) error {
		if wanted == 0 {
			response, err := w.etcd.Put(ctx, "/registry/chaos-marker", "")
			if err != nil {
				return err
			}
			wanted = response.Header.Revision
		}
		if revision, _ := w.history.progress(); revision < wanted {
			return fmt.Errorf("the history is at revision %d of %d", revision, wanted)
		}
		return nil
	})
}

// stored reads a kind's objects from etcd, by UID.
func (w *world) stored(ctx context.Context, k *kind) (map[string]meta, error) {
	response, err := w.etcd.Get(ctx, k.prefix(), clientv3.WithPrefix())
	if err != nil {
		return nil, err
	}
	objects := map[string]meta{}
	for _, kv := range response.Kvs {
		var stored document
		if err := json.Unmarshal(kv.Value, &stored); err != nil {
			return nil, err
		}
		objects[stored.Metadata.UID] = stored.Metadata
	}
	return objects, nil
}

func (v *version) document() *document { return &document{Metadata: v.meta, Spec: v.spec} }

func (l *life) last() *version { return &l.versions[len(l.versions)-1] }

// reveal returns the first version that is not pending, or nil.
func (l *life) reveal() *version {
	for i := range l.versions {
		if !l.versions[i].pending() {
			return &l.versions[i]
		}
	}
	return nil
}

func (l *life) String() string {
	if l == nil {
		return "an object that etcd never had"
	}
	text := fmt.Sprintf("%s %s (%s):", l.kind.name, l.name, l.uid)
	for _, v := range l.versions {
		what := "revealed"
		switch {
		case v.gone:
			what = "gone"
		case v.pending():
			what = v.Labels[pendingLabel]
			if result := v.state().Result; result != nil {
				what += "," + causeIn(result.Details)
			}
		case l.kind.checked():
			what = fmt.Sprint(v.document().value(), slices.Sorted(maps.Keys(v.Labels)))
		}
		text += fmt.Sprintf(" %d=%s", v.revision, what)
	}
	return text
}
