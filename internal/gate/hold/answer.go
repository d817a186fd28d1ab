package hold

import (
	"context"
	"maps"
	"net/http"
	"net/url"
	"path"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apiserver/pkg/endpoints/handlers"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/klog/v2"

	"github.com/vestibule/vestibule/internal/codec/plaintext"
	"github.com/vestibule/vestibule/internal/gate/inflight"
	"github.com/vestibule/vestibule/internal/gate/rules"
	"github.com/vestibule/vestibule/internal/gate/tracker"
)

const withdrawTimeout = 5 * time.Second

// endWait fails an object whose name its creator does not know. If the reveal wins the race, the outcome says so.
// A controller that counts its objects would make another, and then another; it gets the pending object instead.
func (f *Filter) endWait(ctx context.Context, w *tracker.Waiter, counts bool) tracker.Outcome {
	if backend := f.Tracker.Backend(w.Ref.Resource); backend != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), withdrawTimeout)
		defer cancel()
		decision, object, err := f.Tracker.Decide(ctx, backend, w.Ref, rules.WaitEnded{Counts: counts})
		if err != nil {
			klog.FromContext(ctx).Error(err, "Cannot withdraw an object with a generated name", "resource", w.Ref.Resource, "key", plaintext.Line(w.Ref.Key))
		} else if s := decision.After().State; s != nil && s.Counted && s.Result == nil {
			return tracker.Outcome{About: w.Outcome().About, Revealed: object, Backend: backend}
		} else {
			w.Show(backend, object)
		}
	}
	return w.Outcome()
}

// answer sends the reply to a held create, and records it as the request's handler would have.
func (f *Filter) answer(w http.ResponseWriter, req *http.Request, h *inflight.Hold, outcome *tracker.Outcome, began time.Time, mayRetry bool) {
	dropContentHeaders(w.Header())
	var r result
	switch {
	case outcome.Revealed != nil:
		for _, name := range outcome.Skipped {
			addWarning(w.Header(), name+" timed out and was skipped, as its failurePolicy is Ignore")
		}
		for _, text := range outcome.Warnings {
			addWarning(w.Header(), text)
		}
		if h.Joined {
			f.Tracker.ExpectRetry(h.Waiter.Ref, "")
		}
		r.object = readBack(h, outcome)
	case outcome.Failed != nil:
		r.err = outcome.About.Failed(outcome.Failed)
	case outcome.Deleted:
		r.err = outcome.About.Deleted()
	default:
		waiting := outcome.About.StillWaiting()
		if r.err = waiting; !h.Generated {
			f.Tracker.ExpectRetry(h.Waiter.Ref, h.Digest)
			if mayRetry && !outcome.About.AwaitsSubjects {
				waiting.ErrStatus.Details.RetryAfterSeconds = 1
			}
		}
	}
	sent := &asCreated{ResponseWriter: w}
	handlers.GetResource(r, h.Scope).ServeHTTP(sent, asGet(req, h, outcome.About.Name))
	recordReply(req, h, sent.code, began)
}

// dropContentHeaders removes those of the reply that was kept back.
func dropContentHeaders(header http.Header) {
	for _, name := range []string{"Content-Type", "Content-Encoding", "Content-Length"} {
		header.Del(name)
	}
}

// result is what the resource's own serializers send, in the version and media type that the creator asked for.
type result struct {
	object runtime.Object
	err    error
}

func (r result) Get(context.Context, string, *metav1.GetOptions) (runtime.Object, error) {
	return r.object, r.err
}

func addWarning(header http.Header, text string) {
	if value, err := utilnet.NewWarningHeader(299, "", text); err == nil && !slices.Contains(header["Warning"], value) {
		header.Add("Warning", value)
	}
}

// readBack passes the revealed object through its store, whose Decorator may have a last word.
func readBack(h *inflight.Hold, outcome *tracker.Outcome) runtime.Object {
	r := &inflight.Request{Answer: outcome}
	if store, ok := h.Scope.TableConvertor.(rest.Getter); ok {
		// A context of its own keeps this read out of the audit event.
		ctx := request.WithNamespace(request.WithUser(context.Background(), h.Creator), outcome.About.Namespace)
		_, _ = store.Get(inflight.With(ctx, r), outcome.About.Name, &metav1.GetOptions{}) // Only what storage gave it counts.
	}
	if r.Read == nil {
		return outcome.Object()
	}
	return r.Read
}

// asGet returns a GET of the object that the request creates.
func asGet(req *http.Request, h *inflight.Hold, name string) *http.Request {
	info := *h.Info
	info.Verb, info.Name = "get", name
	if h.Info.Verb == "create" {
		info.Path = path.Join(info.Path, info.Name)
		info.Parts = append(slices.Clip(info.Parts), info.Name)
	}
	get := req.WithContext(request.WithUser(request.WithRequestInfo(req.Context(), &info), h.Creator))
	get.Method, get.Body, get.ContentLength = http.MethodGet, http.NoBody, 0
	get.Header = maps.Clone(req.Header)
	get.Header.Del("Content-Type")
	get.URL = &url.URL{Path: info.Path}
	if req.URL.RawQuery != "" {
		query := req.URL.Query()
		maps.DeleteFunc(query, func(key string, _ []string) bool { return key != "pretty" && key != "includeObject" })
		get.URL.RawQuery = query.Encode()
	}
	return get
}

// asCreated turns the 200 of a GET into a 201.
type asCreated struct {
	http.ResponseWriter
	code int
}

func (c *asCreated) WriteHeader(code int) {
	if c.code = code; code == http.StatusOK {
		c.code = http.StatusCreated
	}
	c.ResponseWriter.WriteHeader(c.code)
}
