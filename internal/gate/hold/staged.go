package hold

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"net/http"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/gate/inflight"
	"github.com/vestibule/vestibule/internal/gate/record"
)

const (
	// maxKeptBytes bounds the bodies of all held updates together.
	maxKeptBytes = 256 << 20
	// maxBodyBytes is well past what a handler reads of an update. A longer body is on its way to something else, such as a pod.
	maxBodyBytes = 16 << 20
)

// kept is the body of an update that may run again.
type kept struct {
	// A handler that has timed out may still be reading.
	mu   sync.Mutex
	body []byte
}

func (k *kept) Write(p []byte) (int, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if len(k.body) <= maxBodyBytes {
		k.body = append(k.body, p...)
	}
	return len(p), nil
}

func (k *kept) bytes() []byte {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.body
}

func (k *kept) drop() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.body = nil
}

// again returns a copy of the request as it arrived.
func (k *kept) again(req *http.Request) *http.Request {
	req = req.WithContext(req.Context())
	req.Body = io.NopCloser(bytes.NewReader(k.bytes()))
	return req
}

// holdUpdate waits for a staged change, and answers the request unless that is to run again, which it reports.
// That run passes the whole handler chain, so a sender whose rights were revoked meanwhile is refused.
func (f *Filter) holdUpdate(w http.ResponseWriter, req *http.Request, h *inflight.Hold, size int, until, began time.Time) (again bool) {
	auditStart(req.Context())
	about := h.Staged.About
	until, controller := f.waitOf(h, until)
	last, deleted := f.awaitChange(req.Context(), h, size, until)
	var err *apierrors.StatusError
	switch {
	case deleted:
		err = about.Deleted()
	case last != nil && last.ID != about.Summary.ID:
		err = about.Replaced()
	case req.Context().Err() == nil && (last == nil || last.Outcome == initialization.OutcomePassed):
		auditEnd(req.Context(), http.StatusAccepted) // The second run has an event of its own.
		clear(w.Header())
		return true
	default:
		about.Summary = cmp.Or(last, about.Summary)
		if err = about.Outcome(); controller {
			err.ErrStatus.Details.RetryAfterSeconds = 0
		}
	}
	dropContentHeaders(w.Header())
	req = req.WithContext(request.WithRequestInfo(req.Context(), h.Info))
	recordReply(req, h, responsewriters.ErrorNegotiated(err, h.Scope.Serializer, h.Scope.Kind.GroupVersion(), w, req), began)
	return false
}

// awaitChange returns at once if there is no room for the request. Its change is staged all the same.
func (f *Filter) awaitChange(ctx context.Context, h *inflight.Hold, size int, until time.Time) (last *initialization.Change, deleted bool) {
	defer f.keptBytes.Add(-int64(size))
	if f.keptBytes.Add(int64(size)) > maxKeptBytes || size > maxBodyBytes {
		record.HoldRefused()
		return h.Staged.About.Summary, false
	}
	place, err := f.Tracker.Places.Take(h.Creator.GetName())
	if err != nil {
		record.HoldRefused()
		return h.Staged.About.Summary, false
	}
	defer place.Release()
	follower := f.Tracker.Follow(ctx, h.Staged.Ref, h.Staged.About.Summary, h.Staged.ResourceVersion)
	defer follower.Release()
	f.await(ctx, follower.Done(), place, until)
	return follower.Last()
}
