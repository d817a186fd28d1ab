// Package defaulttolerationseconds lets pods stay for a while on a node that is not ready or
// unreachable, unless they already say how long.
package defaulttolerationseconds

import (
	"context"
	"slices"

	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apiserver/pkg/admission"

	"github.com/vestibule/vestibule/internal/catalog/descriptor"
	"github.com/vestibule/vestibule/plugin/internal/adapter"
)

// PluginName is the name that enables the plugin.
const PluginName = "DefaultTolerationSeconds"

var scope = adapter.Scope{Pods: true, Updates: true}

// Descriptor is the plugin's entry in the library's catalog.
var Descriptor = descriptor.Descriptor{Name: PluginName, WithFlags: withFlags, Rules: scope.Rules(), SelfContained: true}

// Register adds the plugin to a registry. Its tolerations last five minutes.
func Register(plugins *admission.Plugins) { Descriptor.Register(plugins, &pflag.FlagSet{}) }

// withFlags adds the flags that kube-apiserver has for this plugin.
func withFlags(flags *pflag.FlagSet) admission.Factory {
	notReady := flags.Int64("default-not-ready-toleration-seconds", 300,
		"Seconds for which the "+PluginName+" plugin lets a pod stay on a node that is not ready.")
	unreachable := flags.Int64("default-unreachable-toleration-seconds", 300,
		"Seconds for which the "+PluginName+" plugin lets a pod stay on a node that is unreachable.")
	return adapter.Plain(func() admission.Interface {
		return &plugin{adapter.Base{Name: PluginName, Scope: scope}, *notReady, *unreachable}
	})
}

type plugin struct {
	adapter.Base
	notReadySeconds, unreachableSeconds int64
}

var _ admission.MutationInterface = (*plugin)(nil)

func (p *plugin) Admit(ctx context.Context, a admission.Attributes, _ admission.ObjectInterfaces) error {
	return p.Mutate(ctx, a, func(_ context.Context, r adapter.Request) error {
		tolerate(r.Pod, corev1.TaintNodeNotReady, p.notReadySeconds)
		tolerate(r.Pod, corev1.TaintNodeUnreachable, p.unreachableSeconds)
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
