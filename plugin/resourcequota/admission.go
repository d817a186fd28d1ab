// Package resourcequota is the ResourceQuota admission plugin. It refuses a write that would take
// a namespace past a quota, and records in the quota what an admitted one uses.
//
// Any resource can be counted. A type with a declared shape is also charged for the cpu, memory
// and storage of its replicas. The plugin must come last, so that a refused request costs nothing.
package resourcequota

import (
	"context"
	"fmt"
	"io"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/initializer"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/klog/v2"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/catalog/descriptor"
	"github.com/vestibule/vestibule/internal/hostapi"
	"github.com/vestibule/vestibule/internal/quota/recount"
	"github.com/vestibule/vestibule/internal/quota/usage"
	"github.com/vestibule/vestibule/internal/workload"
	"github.com/vestibule/vestibule/plugin/internal/adapter"
)

// PluginName is the plugin's name in flags and configuration.
const PluginName = "ResourceQuota"

// Descriptor is the plugin's entry in the library's catalog.
var Descriptor = descriptor.Descriptor{
	Name:           PluginName,
	New:            newPlugin,
	Place:          descriptor.Last,
	WhyNotWarnOnly: "cannot count usage without enforcing it; try a generous quota instead",
	Watches:        []hostapi.Watch{hostapi.WatchOf(&corev1.ResourceQuota{})},
	Permissions:    []rbacv1.PolicyRule{descriptor.Allow("", "resourcequotas/status", "update")},
	WorkloadVerbs:  []string{"get", "list", "watch"},
	// The cluster charges for its own types.
	Rules: descriptor.Rules{Workloads: []string{"", "scale"}},
}

// Register adds the plugin to a registry. Its configuration is Kubernetes' ResourceQuotaConfiguration.
func Register(plugins *admission.Plugins) { Descriptor.Register(plugins, nil) }

func newPlugin(config io.Reader) (admission.Interface, error) {
	limited, err := loadConfig(config)
	if err != nil {
		return nil, err
	}
	return &plugin{Handler: admission.NewHandler(admission.Create, admission.Update), limited: limited}, nil
}

type plugin struct {
	*admission.Handler
	adapter.Clients
	cache   adapter.Cache
	limited limitedResources
	meter   usage.Meter

	// objects reads what is charged: from this server or, in a webhook, from the host.
	objects dynamic.Interface
	drained <-chan struct{}
	charger *charger
	absence *adapter.Absence[corev1.ResourceQuota]
}

var (
	_ admission.ValidationInterface        = (*plugin)(nil)
	_ initializer.WantsDrainedNotification = (*plugin)(nil)
	_ workload.WantsSet                    = (*plugin)(nil)
	_ usage.WebhookPlugin                  = (*plugin)(nil)
	_ recount.Delegator                    = (*plugin)(nil)
)

func (p *plugin) SetDrainedNotification(drained <-chan struct{}) { p.drained = drained }
func (p *plugin) SetWorkloads(set *workload.Set)                 { p.meter.Workloads = set }
func (p *plugin) DelegateRecount()                               { p.meter.Standalone = true }
func (p *plugin) LeaveCountsToCluster()                          { p.meter.Webhook = true }
func (p *plugin) Meter() usage.Meter                             { return p.meter }
func (p *plugin) ValidateInitialization() error                  { return p.SetUp(p.start) }

// start also starts the recount of the keys that a host leaves alone. That does
// nothing until the informer delivers a quota.
func (p *plugin) start() error {
	informer := p.Informers.Core().V1().ResourceQuotas().Informer()
	p.cache.Need("resourcequotas", informer.HasSynced)
	p.objects = p.Dynamic
	var served discovery.DiscoveryInterface = p.Client.Discovery()
	if p.Loopback != nil {
		var err error
		if p.objects, err = dynamic.NewForConfig(initialization.OptIn(p.Loopback)); err != nil {
			return err
		}
		if served, err = discovery.NewDiscoveryClientForConfig(p.Loopback); err != nil {
			return err
		}
	}
	ctx := wait.ContextForChannel(p.drained)
	p.charger = newCharger(klog.FromContext(ctx), p.Client.CoreV1(), informer.GetIndexer(), p.limited)
	p.absence = adapter.NewAbsence(p.charger.list)
	if !p.meter.Standalone {
		config := recount.Config{
			Meter: p.meter, Counts: p.meter.IsTypeKey,
			Informer: informer, Quotas: p.Client.CoreV1(), Objects: p.objects, Discovery: served,
		}
		go func() {
			if err := recount.Run(ctx, config); err != nil {
				klog.FromContext(ctx).Error(err, "Quota usage is not being recounted")
			}
		}()
	}
	return nil
}

// Validate charges the request to its namespace's quotas, or refuses it.
func (p *plugin) Validate(ctx context.Context, a admission.Attributes, o admission.ObjectInterfaces) error {
	if !p.concerns(a) {
		return nil
	}
	if err := p.cache.Wait(ctx, PluginName); err != nil {
		return err
	}
	if a.GetResource().GroupResource() == corev1.Resource("resourcequotas") {
		defer p.absence.Doubt(a.GetNamespace())
	}
	if limits, err := p.hasQuotas(ctx, a.GetNamespace()); err != nil || !limits && len(p.limited) == 0 {
		return err
	}
	r, err := p.measure(ctx, a, o)
	if r == nil {
		return err
	}
	return p.charger.charge(ctx, r)
}

// hasQuotas waits for the cache if the namespace's first quota is newer than it.
func (p *plugin) hasQuotas(ctx context.Context, namespace string) (bool, error) {
	if p.charger.knows(namespace) {
		return true, nil
	}
	if !hostapi.Await(ctx, func() bool { return p.charger.knows(namespace) || len(p.absence.Missed(ctx, namespace)) == 0 }) {
		return false, adapter.Unavailable(PluginName, fmt.Errorf("the quotas of namespace %q have not been loaded yet", namespace))
	}
	return p.charger.knows(namespace), nil
}

func (p *plugin) concerns(a admission.Attributes) bool {
	resource := a.GetResource()
	switch {
	case a.GetNamespace() == "", resource.Group == "" && resource.Resource == "namespaces":
		return false
	case a.GetOperation() == admission.Create:
		return a.GetSubresource() == ""
	case !p.meter.Workloads.HasPod(resource) && !p.meter.Workloads.HasClaims(resource):
		return false
	}
	sub := a.GetSubresource()
	return sub == "" || sub == "scale" || sub == "resize" && adapter.IsPod(a)
}
