// Package initialresources estimates the cpu and memory requests of containers that state none,
// from what their image has used before. Kubernetes removed it in 1.11.
//
// The history comes from Prometheus, or from any [Source].
package initialresources

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/klog/v2"

	"github.com/vestibule/vestibule/internal/catalog/descriptor"
	"github.com/vestibule/vestibule/internal/codec/manifest"
	"github.com/vestibule/vestibule/internal/workload"
	"github.com/vestibule/vestibule/plugin/internal/adapter"
)

// PluginName is the name that enables the plugin.
const PluginName = "InitialResources"

const (
	annotation = "kubernetes.io/initial-resources"
	heading    = "InitialResources plugin estimated: "
	maxTimeout = 8 * time.Second // under a webhook's default timeout
)

// config is the plugin's section of the admission configuration file.
type config struct {
	Percentile int `json:"percentile"`
	// AnnotateOnly records the estimates without setting the requests.
	AnnotateOnly bool `json:"annotateOnly"`
	// Timeout bounds the time that one request spends on estimates.
	Timeout    metav1.Duration   `json:"timeout"`
	Prometheus *prometheusConfig `json:"prometheus"`
}

var scope = adapter.Scope{Pods: true, Updates: true}

// Descriptor is the plugin's entry in the library's catalog.
var Descriptor = descriptor.Descriptor{Name: PluginName, New: newPlugin, Rules: scope.Rules()}

// Register adds the plugin to a registry.
func Register(plugins *admission.Plugins) { Descriptor.Register(plugins, nil) }

func newPlugin(section io.Reader) (admission.Interface, error) {
	p := &plugin{
		Base:    adapter.Base{Name: PluginName, Scope: scope},
		config:  config{Percentile: 90, Timeout: metav1.Duration{Duration: 2 * time.Second}},
		answers: cache.NewLRUExpireCache(8192),
	}
	err := manifest.Decode(section, &p.config)
	switch c := p.config; {
	case err != nil:
	case c.Percentile < 1 || c.Percentile > 100:
		err = fmt.Errorf("percentile must be from 1 to 100, not %d", c.Percentile)
	case c.Timeout.Duration <= 0 || c.Timeout.Duration > maxTimeout:
		err = fmt.Errorf("timeout must be above zero and at most %s, not %s", maxTimeout, c.Timeout.Duration)
	case c.Prometheus != nil:
		p.source, err = newPrometheus(*c.Prometheus)
	}
	return p, err
}

type plugin struct {
	adapter.Base
	config config
	source Source
	// answers maps a recent Query to its Usage.
	answers *cache.LRUExpireCache
}

var (
	_ admission.MutationInterface       = (*plugin)(nil)
	_ admission.InitializationValidator = (*plugin)(nil)
)

func (p *plugin) ValidateInitialization() error {
	if p.source == nil {
		return errors.New("no source of past usage: set prometheus.url in the plugin's section of --admission-control-config-file")
	}
	return nil
}

func (p *plugin) Admit(ctx context.Context, a admission.Attributes, _ admission.ObjectInterfaces) error {
	return p.Mutate(ctx, a, func(ctx context.Context, r adapter.Request) error {
		// An initializer's container can't wait for the reveal: LimitRanger would default it first.
		if !r.IsCreate() && !r.IsInitializing() {
			return nil
		}
		gaps := gapsOf(r.View)
		if err := p.estimateAll(ctx, r.GetNamespace(), gaps); err != nil {
			// The cause can name addresses that are no business of the client's.
			klog.FromContext(ctx).Error(err, "Cannot estimate requests", "plugin", PluginName, "namespace", r.GetNamespace())
			adapter.Warn(ctx, PluginName, "some requests were not estimated: the source of past usage failed or took over %s", p.config.Timeout.Duration)
		}
		var entries []string
		for _, g := range gaps {
			if g.estimate.Sign() <= 0 {
				continue
			}
			entries = append(entries, string(g.resource)+" request for container "+g.container.Name+" = "+g.estimate.String())
			if p.config.AnnotateOnly {
				continue
			}
			if g.container.Resources.Requests == nil {
				g.container.Resources.Requests = corev1.ResourceList{}
			}
			g.container.Resources.Requests[g.resource] = g.estimate
		}
		if len(entries) > 0 {
			adapter.Record(r.PodMeta, annotation, heading+strings.Join(entries, adapter.Separator))
		}
		return nil
	})
}

// gapsOf finds where neither a container nor its pod as a whole states a request or a limit.
func gapsOf(view workload.View) (gaps []gap) {
	for c := range view.Containers() {
		for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
			if !c.Ephemeral() && c.Image != "" && !states(&c.Resources, name) && !states(view.Pod.Resources, name) {
				gaps = append(gaps, gap{container: c.Container, resource: name})
			}
		}
	}
	return gaps
}

func states(r *corev1.ResourceRequirements, name corev1.ResourceName) bool {
	if r == nil {
		return false
	}
	_, request := r.Requests[name]
	_, limit := r.Limits[name]
	return request || limit
}
