package hold

import (
	"context"
	"net/http"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	auditinternal "k8s.io/apiserver/pkg/apis/audit"
	"k8s.io/apiserver/pkg/audit"
	"k8s.io/apiserver/pkg/endpoints/metrics"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/endpoints/responsewriter"

	"github.com/vestibule/vestibule/internal/gate/inflight"
	"github.com/vestibule/vestibule/internal/gate/record"
)

// The handler chain audits and counts a request when its handler returns, which is before a held write has its reply.
// This file keeps that record back, and makes it when the reply is sent.

// notSent is the reason in the audit status of a reply that is kept back.
const notSent metav1.StatusReason = "HeldForInitializers"

// Uncounted wraps the handler inside the chain, so that the first reply to a held write is not counted.
func Uncounted(api http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		t := inflight.From(req.Context())
		if t.Body == nil || t.OptedIn {
			api.ServeHTTP(w, req)
			return
		}
		if code, held := serveUnlessHeld(api, w, req, t); held {
			audit.AddAuditAnnotation(req.Context(), record.AuditHeld, "true")
			audit.AuditContextFrom(req.Context()).LogResponseObject(&metav1.Status{Reason: notSent}, nil)
			w.WriteHeader(code)
		}
	})
}

// serveUnlessHeld serves a request up to its reply. If that is to be kept back, it unwinds the handler, as
// net/http does with ErrAbortHandler. That is the only way past the route's count, which follows the reply unconditionally.
func serveUnlessHeld(api http.Handler, w http.ResponseWriter, req *http.Request, r *inflight.Request) (code int, stopped bool) {
	s := &stopper{ResponseWriter: w, request: r}
	defer func() {
		if code, stopped = s.code, s.code != 0; stopped {
			_ = recover()
		}
	}()
	api.ServeHTTP(responsewriter.WrapForHTTP1Or2(s), req)
	return 0, false
}

type stopper struct {
	http.ResponseWriter
	request *inflight.Request
	code    int
}

func (s *stopper) Unwrap() http.ResponseWriter { return s.ResponseWriter }

func (s *stopper) WriteHeader(code int) {
	if s.request.Holds(code) {
		s.code = code
		panic(http.ErrAbortHandler)
	}
	s.ResponseWriter.WriteHeader(code)
}

// Unaudited returns a backend that drops the chain's last event of a held write.
func Unaudited(backend audit.Backend) audit.Backend {
	if backend == nil {
		return nil
	}
	return unaudited{backend}
}

type unaudited struct{ audit.Backend }

func (u unaudited) ProcessEvents(events ...*auditinternal.Event) bool {
	if len(events) == 1 && events[0].Stage == auditinternal.StageResponseComplete && isNotSent(events[0].ResponseStatus) {
		return true
	}
	return u.Backend.ProcessEvents(events...)
}

func isNotSent(status *metav1.Status) bool {
	return status != nil && status.Reason == notSent && status.Code < http.StatusBadRequest
}

// auditStart records that the object is stored, in case the server is killed before it answers.
func auditStart(ctx context.Context) {
	if ac := audit.AuditContextFrom(ctx); ac.Enabled() {
		ac.SetEventResponseStatus(nil)
		ac.ProcessEventStage(ctx, auditinternal.StageResponseStarted)
	}
}

// auditCutShort records a create that was to be held, but that the chain answered because its time was up.
func auditCutShort(ctx context.Context) {
	if isNotSent(audit.AuditContextFrom(ctx).GetEventResponseStatus()) {
		auditEnd(ctx, http.StatusGatewayTimeout)
	}
}

func auditEnd(ctx context.Context, code int) {
	if ac := audit.AuditContextFrom(ctx); ac.Enabled() {
		ac.SetEventResponseStatusCode(int32(code)) //nolint:gosec // an HTTP status code
		ac.ProcessEventStage(ctx, auditinternal.StageResponseComplete)
	}
}

// recordReply audits and counts the reply to a held write.
func recordReply(req *http.Request, h *inflight.Hold, code int, began time.Time) {
	info := h.Info
	req = req.WithContext(request.WithUser(request.WithRequestInfo(req.Context(), info), h.Creator))
	metrics.MonitorRequest(req, req.Method, info.APIGroup, info.APIVersion, info.Resource, info.Subresource, metrics.CleanScope(info), metrics.APIServerComponent,
		false, "", code, 0, time.Since(began))
	auditEnd(req.Context(), code)
}
