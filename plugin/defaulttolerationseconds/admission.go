// Package defaulttolerationseconds lets pods stay for a while on a node that is not ready or
// unreachable, unless they already say how long.
package defaulttolerationseconds

import (
	"context"
	"slices"

	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apiserver/pkg/admission"

	"github.com/vestibule/vestibule/plugin/internal/adapter"
)

// PluginName is the name that enables the plugin.
const PluginName = "DefaultTolerationSeconds"

// Register adds the plugin to a registry, with the default Options.
func Register(plugins *admission.Plugins) { NewOptions().Register(plugins) }

// Options holds the seconds of the tolerations that the plugin adds.
type Options struct {
	NotReadySeconds    int64
	UnreachableSeconds int64
}

// NewOptions returns the defaults: five minutes each.
func NewOptions() *Options { return &Options{NotReadySeconds: 300, UnreachableSeconds: 300} }

// AddFlags adds the flags that kube-apiserver has for this plugin.
func (o *Options) AddFlags(fs *pflag.FlagSet) {
	fs.Int64Var(&o.NotReadySeconds, "default-not-ready-toleration-seconds", o.NotReadySeconds,
		"Seconds for which the "+PluginName+" plugin lets a pod stay on a node that is not ready.")
	fs.Int64Var(&o.UnreachableSeconds, "default-unreachable-toleration-seconds", o.UnreachableSeconds,
		"Seconds for which the "+PluginName+" plugin lets a pod stay on a node that is unreachable.")
}

// Register adds the plugin to a registry. The options are read when the chain is built, so flags
// may be parsed after this call.
func (o *Options) Register(plugins *admission.Plugins) {
	adapter.RegisterPlain(plugins, PluginName, func() admission.Interface {
		return &plugin{adapter.Base{Name: PluginName, Scope: adapter.Scope{Pods: true, Updates: true}}, *o}
	})
}

type plugin struct {
	adapter.Base
	options Options
}

var _ admission.MutationInterface = (*plugin)(nil)

func (p *plugin) Admit(ctx context.Context, a admission.Attributes, _ admission.ObjectInterfaces) error {
	return p.Mutate(ctx, a, func(_ context.Context, r adapter.Request) error {
		tolerate(r.Pod, corev1.TaintNodeNotReady, p.options.NotReadySeconds)
		tolerate(r.Pod, corev1.TaintNodeUnreachable, p.options.UnreachableSeconds)
		return nil
	})
}

func tolerate(pod *corev1.PodSpec, key string, seconds int64) {
	if slices.ContainsFunc(pod.Tolerations, func(t corev1.Toleration) bool {
		return (t.Key == key || t.Key == "") && (t.Effect == corev1.TaintEffectNoExecute || t.Effect == "")
	}) {
		return
	}
	pod.Tolerations = append(pod.Tolerations, corev1.Toleration{
		Key: key, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute, TolerationSeconds: new(seconds),
	})
}
