package crd

import (
	"context"
	"net/http"
	"strings"
)

// EarlyRequests answers the requests that no handler took. Just after a start, a 404 would
// say that an object is gone, and upstream's 503 makes a client sleep for five seconds.
// So each waits until the server knows its CRDs, and is routed once more.
type EarlyRequests struct {
	// Router is the handler that passed the request on.
	Router http.Handler
	// Awaited maps path prefixes to channels that are closed once those paths are known.
	Awaited map[string]<-chan struct{}
}

type routedAgain struct{}

func (e *EarlyRequests) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Context().Value(routedAgain{}) != nil {
		http.NotFound(w, r)
		return
	}
	for prefix, known := range e.Awaited {
		if !strings.HasPrefix(r.URL.Path, prefix) {
			continue
		}
		select {
		case <-known:
		case <-r.Context().Done():
			http.Error(w, "the server is still starting", http.StatusServiceUnavailable)
			return
		}
	}
	e.Router.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), routedAgain{}, true)))
}
