package chaos

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"io"
	"log"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"sync"
	"time"
)

// A check repeats what testdata/checks.yaml says. The value under review decides its verdict, so every call gets the same.
type check struct {
	name string
	// It rejects one value in rejectsEvery, and never answers for one in stallsEvery.
	rejectsEvery, stallsEvery int32
}

var (
	scan, approval = check{"scan.example.com", 11, 41}, check{"approve.example.com", 13, 43}
	checks         = []check{scan, approval}
)

func (c check) label() string        { return c.name + "/needed" }
func (c check) matches(m *meta) bool { return m.Labels[c.label()] == "true" }

// A transition is what one check must pass of one write.
type transition struct {
	uid, check     string
	matched, match bool
	// from is 0 unless the check matched. Anyone may change it until then, so a review need not show the last.
	from, to int32
}

// transitionOf reports whether the write needs the check. Before is nil for a create.
func (c check) transitionOf(before, after *document) (t transition, needed bool) {
	t = transition{uid: after.Metadata.UID, check: c.name, match: c.matches(&after.Metadata), to: after.value()}
	if t.matched = before != nil && c.matches(&before.Metadata); t.matched {
		t.from = before.value()
	}
	return t, t.matched != t.match || t.match && t.from != t.to
}

// answer returns nil if the check stalls. It notes a pass before anyone can hear of it.
func (w *world) answer(ctx context.Context, c check, request *reviewRequest) *review {
	value := request.Object.value()
	if value%c.stallsEvery == 0 || !pause(ctx, time.Duration(value*37%120)*time.Millisecond) {
		return nil
	}
	allowed := value%c.rejectsEvery != 0
	if allowed {
		t, _ := c.transitionOf(request.OldObject, &request.Object)
		w.willPass(t, request.UID)
	}
	return newAnswer(request.UID, allowed)
}

// serveScanner starts the webhook, and returns what a configuration must say of it.
func (w *world) serveScanner() map[string]string {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(reply http.ResponseWriter, req *http.Request) {
		var sent review
		if json.NewDecoder(req.Body).Decode(&sent) != nil {
			return // Its server was killed.
		}
		w.count("calls of the webhook")
		if sent.Request.Object.value()%overrunsEvery == 0 && pause(req.Context(), overrun) {
			w.count(overruns)
		}
		w.ambush(req.Context(), sent.Request)
		if req.URL.Path == "/stamp" {
			reply.Header().Set("Content-Type", plainJSON)
			_, _ = reply.Write(encode(*stamped(sent.Request)))
		} else if answer := w.answer(req.Context(), scan, sent.Request); answer != nil {
			reply.Header().Set("Content-Type", plainJSON)
			_, _ = reply.Write(encode(*answer))
		} else {
			<-req.Context().Done()
		}
	}))
	server.EnableHTTP2, server.Config.ErrorLog = true, log.New(io.Discard, "", 0)
	server.StartTLS()
	w.t.Cleanup(server.Close)
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	return map[string]string{"URL": server.URL, "AUTHORITY": base64.StdEncoding.EncodeToString(authority)}
}

// An approver answers its check for one kind. It reads through one server, and answers through the other.
type approver struct {
	*world
	server *server
	kind   *kind
	// claims has the reviews that this approver or its twin has taken, and last the latest of each object.
	claims, last *sync.Map
}

func (a *approver) run(ctx context.Context, _ *rand.Rand) {
	var reviews sync.WaitGroup
	defer reviews.Wait()
	for pause(ctx, 50*time.Millisecond) {
		for e := range a.server.events(ctx, a.kind.path()+"?watch=true&resourceVersion=0&labelSelector="+checkLabelPrefix+approval.name) {
			if e.Type == "ADDED" || e.Type == "MODIFIED" {
				reviews.Go(func() { a.take(ctx, &e.Object.Metadata) })
			}
		}
	}
}

func (a *approver) take(ctx context.Context, m *meta) {
	path := a.kind.path() + "/" + m.Name + "/admissionreview?step=" + approval.name
	code, sent := a.server.approver.get(ctx, path)
	if code != http.StatusOK {
		return
	}
	if _, taken := a.claims.LoadOrStore(sent.Request.UID, true); taken {
		return
	}
	// This is a pass for what an earlier review showed, and must count for nothing else.
	if earlier, ok := a.last.Load(m.UID); ok {
		if code, _ := a.server.approver.call(ctx, http.MethodPost, path, plainJSON, encode(*earlier.(*review))); code == http.StatusConflict {
			a.count("stale passes refused")
		}
	}
	answer := a.answer(ctx, approval, sent.Request)
	if answer == nil {
		return
	}
	if answer.Response.Allowed {
		a.last.Store(m.UID, answer)
	}
	if code, _ := a.server.peer.approver.call(ctx, http.MethodPost, path, plainJSON, encode(*answer)); code == 0 {
		a.server.approver.call(ctx, http.MethodPost, path, plainJSON, encode(*answer))
	}
}
