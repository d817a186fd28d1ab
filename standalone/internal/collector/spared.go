package collector

import (
	"cmp"
	"crypto/sha256"
	"net/http"
	"slices"

	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
)

// SparedPath is where [Collector.ServeSpared] belongs.
const SparedPath = "/ownerless"

// A link stands for one object's reference to one owner. It is a digest since the owner's UID is a user's text, of any length.
// It is part of the stored format.
type link [sha256.Size]byte

func newLink(dependent *object, r reference) link {
	return sha256.Sum256([]byte(dependent.uid + "/" + r.uid))
}

// isSpared reports whether an object has owners, and all were gone before collection began.
func (c *Collector) isSpared(o *object) bool {
	return len(o.owners) > 0 && !slices.ContainsFunc(o.owners, func(r reference) bool { return !c.spared.Has(newLink(o, r)) })
}

// ServeSpared lists the objects that are kept although their owners are gone.
func (c *Collector) ServeSpared(w http.ResponseWriter, req *http.Request) {
	select {
	case <-c.started:
	case <-req.Context().Done():
		http.Error(w, "garbage collection has not begun; the server's log says why", http.StatusServiceUnavailable)
		return
	}
	found, err := c.search(req.Context(), "", c.isSpared)
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	type entry struct {
		Resource  string `json:"resource"`
		Namespace string `json:"namespace,omitempty"`
		Name      string `json:"name"`
	}
	entries := make([]entry, len(found))
	for i, o := range found {
		entries[i] = entry{o.resource.GroupResource().String(), o.namespace, o.name}
	}
	slices.SortFunc(entries, func(a, b entry) int {
		return cmp.Or(cmp.Compare(a.Resource, b.Resource), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	responsewriters.WriteRawJSON(http.StatusOK, entries, w)
}
