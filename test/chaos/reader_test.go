package chaos

import (
	"context"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/url"
	"sync"
	"time"
)

// A watcher is an ordinary client that keeps a view of one kind, as an informer does.
type watcher struct {
	server *server
	kind   *kind

	mu   sync.Mutex
	view map[string]string // names, by UID
}

func (w *world) watch(ctx context.Context, r *rand.Rand, watcher *watcher) {
	var from string
	for pause(ctx, 100*time.Millisecond) {
		query := "&resourceVersion=" + from
		starting := from == ""
		if starting {
			watcher.edit(func() { watcher.view = map[string]string{} })
			query = "&sendInitialEvents=true&resourceVersionMatch=NotOlderThan"
		}
		if starting && r.IntN(2) == 0 {
			code, list := watcher.server.get(ctx, watcher.kind.path())
			if code != http.StatusOK {
				continue
			}
			for _, item := range list.Items {
				w.saw("lists", &item.Metadata)
				watcher.edit(func() { watcher.view[item.Metadata.UID] = item.Metadata.Name })
			}
			from = list.Metadata.ResourceVersion
			continue
		}

		for e := range watcher.server.events(ctx, watcher.kind.path()+"?watch=true&allowWatchBookmarks=true"+query) {
			m := &e.Object.Metadata
			switch e.Type {
			case "ERROR":
				if from = ""; e.Object.Code == http.StatusGone {
					w.count("watches that could not resume (410)")
				}
				continue
			case "BOOKMARK":
				starting = starting && m.Annotations["k8s.io/initial-events-end"] == ""
			default:
				w.saw("watches", m)
				watcher.edit(func() {
					if _, known := watcher.view[m.UID]; known == (e.Type == "ADDED") {
						w.violate(hidden, "a watcher got %s for %s at revision %s, but an object is ADDED first, and once", e.Type, m.Name, m.ResourceVersion)
					}
					if watcher.view[m.UID] = m.Name; e.Type == "DELETED" {
						delete(watcher.view, m.UID)
					}
				})
			}
			if !starting {
				from = m.ResourceVersion
			}
		}
	}
}

func (w *watcher) edit(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
}

func (w *watcher) snapshot() (view map[string]string) {
	w.edit(func() { view = maps.Clone(w.view) })
	return view
}

// read lists in every ordinary way, and asks by name for an object that is pending.
func (w *world) read(ctx context.Context, r *rand.Rand, s *server, k *kind) {
	for pause(ctx, 300*time.Millisecond) {
		queries := []string{"", "resourceVersion=0", "limit=50", "labelSelector=" + url.QueryEscape(pendingLabel+"!=nobody")}
		if _, pending := s.get(ctx, k.path()+"?labelSelector="+pendingLabel); len(pending.Items) > 0 {
			target := pending.Items[r.IntN(len(pending.Items))].Metadata
			queries = append(queries, "fieldSelector=metadata.name="+target.Name, "resourceVersionMatch=Exact&resourceVersion="+target.ResourceVersion)
			switch code, object := s.get(ctx, k.path()+"/"+target.Name+[]string{"", "?resourceVersion=0"}[r.IntN(2)]); code {
			case http.StatusOK:
				w.saw("gets", &object.Metadata)
			case http.StatusTooEarly:
				w.count("gets answered 425")
			}
		}
		for query := queries[r.IntN(len(queries))]; ; {
			_, page := s.get(ctx, k.path()+"?"+query)
			for _, item := range page.Items {
				w.saw("lists", &item.Metadata)
			}
			if page.Metadata.Continue == "" {
				break
			}
			query = "limit=50&continue=" + url.QueryEscape(page.Metadata.Continue)
		}
	}
}
