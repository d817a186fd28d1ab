package hold

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"path"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/klog/v2"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/gate/rules"
	"github.com/vestibule/vestibule/internal/gate/ticket"
	"github.com/vestibule/vestibule/internal/gate/tracker"
)

const withdrawTimeout = 5 * time.Second

// withdraw fails an object whose name its creator does not know. If the reveal wins the race, the outcome says so.
func (f *Filter) withdraw(ctx context.Context, w *tracker.Waiter) tracker.Outcome {
	if backend := f.Tracker.Backend(w.Ref.Resource); backend != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), withdrawTimeout)
		defer cancel()
		object, err := backend.Swap(ctx, w.Ref, func(obj metav1.Object, state *initialization.State) *initialization.State {
			if obj.GetDeletionTimestamp() != nil {
				return state
			}
			return rules.Withdraw(state)
		})
		if err != nil {
			klog.FromContext(ctx).Error(err, "Cannot withdraw an object with a generated name", "resource", w.Ref.Resource, "key", w.Ref.Key)
		} else {
			w.Show(backend, object)
		}
	}
	return w.Outcome()
}

func (f *Filter) answer(w http.ResponseWriter, req *http.Request, h *ticket.Hold, outcome *tracker.Outcome) {
	for _, header := range []string{"Content-Type", "Content-Encoding", "Content-Length"} {
		w.Header().Del(header) // They were the swallowed reply's.
	}
	var err error
	switch {
	case outcome.Revealed != nil:
		for _, name := range outcome.Skipped {
			addWarning(w.Header(), fmt.Sprintf("initializer %q timed out and was skipped, as its failurePolicy is Ignore", name))
		}
		for _, text := range outcome.Warnings {
			addWarning(w.Header(), text)
		}
		f.API.ServeHTTP(asCreated{w}, readBack(req, h.Request, h.Creator, outcome))
		return
	case outcome.Failed != nil:
		err = outcome.About.Failed(outcome.Failed)
	case outcome.Deleted:
		err = outcome.About.Deleted()
	default:
		err = outcome.About.StillWaiting()
	}
	responsewriters.ErrorNegotiated(err, f.Serializer, schema.GroupVersion{Group: h.Request.APIGroup, Version: h.Request.APIVersion}, w, req)
}

func addWarning(header http.Header, text string) {
	if value, err := utilnet.NewWarningHeader(299, "", text); err == nil && !slices.Contains(header["Warning"], value) {
		header.Add("Warning", value)
	}
}

// readBack returns a GET to which storage answers with the revealed object. The resource's
// own handler then encodes it, in the version and media type that the creator asked for.
func readBack(req *http.Request, create *request.RequestInfo, creator user.Info, outcome *tracker.Outcome) *http.Request {
	info := *create
	info.Verb, info.Name = "get", outcome.About.Name
	if create.Verb == "create" {
		info.Path = path.Join(info.Path, info.Name)
		info.Parts = append(slices.Clip(info.Parts), info.Name)
	}
	ctx := ticket.With(request.WithUser(request.WithRequestInfo(req.Context(), &info), creator), &ticket.Ticket{Answer: outcome})
	get := req.WithContext(ctx)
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
type asCreated struct{ http.ResponseWriter }

func (c asCreated) WriteHeader(code int) {
	if code == http.StatusOK {
		code = http.StatusCreated
	}
	c.ResponseWriter.WriteHeader(code)
}
