package record

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/audit"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/endpoints/request"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	events "k8s.io/client-go/tools/record"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/codec/plaintext"
	"github.com/vestibule/vestibule/internal/gate/rules"
	"github.com/vestibule/vestibule/internal/gate/selfcall"
	"github.com/vestibule/vestibule/internal/gate/tracker"
)

// The key of an audit annotation for news is one of these, and then the Event's reason in lower case.
const (
	auditOfChecks       = "checks.vestibule.dev/"
	auditOfInitializers = "initializers.vestibule.dev/"
)

// A Reporter tells of approvals, rejections and the like: in the audit log, in the metrics and, as best it can, in Events.
type Reporter struct {
	Caller *selfcall.Caller
	events atomic.Pointer[events.EventRecorder]
}

// Start has Events sent until ctx ends.
func (r *Reporter) Start(ctx context.Context, client typedcorev1.EventsGetter) {
	broadcaster := events.NewBroadcaster(events.WithContext(ctx), events.WithCorrelatorOptions(events.CorrelatorOptions{BurstSize: 100, QPS: 1}))
	broadcaster.StartRecordingToSink(&typedcorev1.EventSinkImpl{Interface: client.Events(metav1.NamespaceAll)})
	var recorder events.EventRecorder = broadcaster.NewRecorder(runtime.NewScheme(), corev1.EventSource{Component: "vestibule"})
	r.events.Store(&recorder)
}

// Decided reports a decision about an object, once it is stored.
func (r *Reporter) Decided(ctx context.Context, b *tracker.Backend, obj metav1.Object, before rules.Object, decision rules.Decision) {
	actor := user.APIServerUser
	if u, ok := request.UserFrom(ctx); ok {
		actor = u.GetName()
	}
	all := rules.NewsOf(before, decision, actor)
	if len(all) == 0 {
		return
	}
	annotations := map[string]string{}
	for _, news := range all {
		count(b.Resource, news)
		key := auditOfInitializers
		if news.OfCheck {
			key = auditOfChecks
		}
		if key += strings.ToLower(string(news.What)); key != AuditBypassed && key != AuditSkipped { // These have only the names.
			annotations[key] = strings.TrimPrefix(annotations[key]+"; "+news.Message, "; ")
		}
		if !news.Routine {
			r.event(b, obj, news)
		}
	}
	if audit.AuditContextFrom(ctx) != nil {
		audit.AddAuditAnnotationsMap(ctx, annotations)
	} else {
		r.Caller.Audit(ctx, selfcall.Path(b.Resource.WithVersion(b.Kind().Version), obj)+"/"+initialization.ReviewSubresource, annotations)
	}
}

func (r *Reporter) event(b *tracker.Backend, obj metav1.Object, news rules.News) {
	recorder := r.events.Load()
	if recorder == nil || b.Resource.Resource == "events" { // An Event about an Event would call for another.
		return
	}
	eventType := corev1.EventTypeWarning
	if slices.Contains([]rules.Happening{rules.WasStaged, rules.Approved, rules.Applied, rules.Superseded}, news.What) {
		eventType = corev1.EventTypeNormal
	}
	version, kind := b.Kind().ToAPIVersionAndKind()
	(*recorder).Event(&corev1.ObjectReference{APIVersion: version, Kind: kind, Namespace: obj.GetNamespace(), Name: obj.GetName(), UID: obj.GetUID()},
		eventType, string(news.What), plaintext.Cut(news.Message, initialization.MaxMessageBytes))
}
