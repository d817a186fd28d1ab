// Package denyescalatingexec refuses exec and attach for pods that reach into their node.
// Kubernetes removed it in 1.21.
package denyescalatingexec

import (
	"context"
	"errors"
	"fmt"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/client-go/dynamic"

	"github.com/vestibule/vestibule/internal/catalog/descriptor"
	"github.com/vestibule/vestibule/internal/workload"
	"github.com/vestibule/vestibule/plugin/internal/adapter"
)

// PluginName is the name that enables the plugin.
const PluginName = "DenyEscalatingExec"

// Descriptor is the plugin's entry in the library's catalog.
var Descriptor = descriptor.Descriptor{
	Name:          PluginName,
	New:           adapter.Plain(newPlugin),
	Permissions:   []rbacv1.PolicyRule{descriptor.Allow("", "pods", "get")},
	WorkloadVerbs: []string{"get"},
	Rules:         descriptor.Rules{Fixed: descriptor.Core("pods/exec", "pods/attach"), Workloads: []string{"exec", "attach"}},
	// What a user may do matters most in the namespaces that other plugins exempt.
	Narrow: func([]string) descriptor.Filter { return descriptor.Filter{} },
}

// Register adds the plugin to a registry.
func Register(plugins *admission.Plugins) { Descriptor.Register(plugins, nil) }

func newPlugin() admission.Interface { return &plugin{} }

type plugin struct {
	adapter.Clients
	workloads *workload.Set
}

var (
	_ admission.ValidationInterface = (*plugin)(nil)
	_ workload.WantsSet             = (*plugin)(nil)
)

func (p *plugin) SetWorkloads(set *workload.Set) { p.workloads = set }

func (p *plugin) ValidateInitialization() error {
	return p.SetUp(func() (err error) {
		if p.Loopback != nil {
			// The server that is asked to connect has the object, whether or not a host does.
			p.Dynamic, err = dynamic.NewForConfig(p.Loopback)
		}
		return err
	})
}

func (*plugin) Handles(op admission.Operation) bool { return op == admission.Connect }

func (p *plugin) Validate(ctx context.Context, a admission.Attributes, _ admission.ObjectInterfaces) error {
	if sub := a.GetSubresource(); sub != "exec" && sub != "attach" || !p.workloads.HasPod(a.GetResource()) {
		return nil
	}
	view, err := p.read(ctx, a)
	if err != nil {
		return adapter.Forbid(a, PluginName, fmt.Errorf("cannot read the pod to check its privileges: %w", err))
	}
	return adapter.Deny(a, PluginName, check(view, a.GetSubresource()))
}

// read does not use a cache, which could hold an earlier pod of the same name.
func (p *plugin) read(ctx context.Context, a admission.Attributes) (workload.View, error) {
	obj, err := p.Dynamic.Resource(a.GetResource()).Namespace(a.GetNamespace()).Get(ctx, a.GetName(), metav1.GetOptions{})
	if err != nil {
		return workload.View{}, err
	}
	view, err := p.workloads.Read(a.GetResource(), obj)
	if err == nil && view.Pod == nil {
		// For a pending object, a dynamic client returns a Status.
		err = errors.New("it has no pod spec, or is still initializing")
	}
	return view, err
}

func check(view workload.View, verb string) (violations adapter.Violations) {
	for _, shared := range []struct {
		field, what string
		set         bool
	}{
		{"hostNetwork", "network", view.Pod.HostNetwork},
		{"hostPID", "processes", view.Pod.HostPID},
		{"hostIPC", "IPC namespace", view.Pod.HostIPC},
	} {
		if shared.set {
			violations.Add(view.PodPath.Child(shared.field), "cannot %s: the pod shares its node's %s", verb, shared.what)
		}
	}
	for c := range view.Containers() {
		if sc := c.SecurityContext; sc != nil && sc.Privileged != nil && *sc.Privileged {
			violations.Add(c.Path(view.PodPath).Child("securityContext", "privileged"), "cannot %s: container %q is privileged", verb, c.Name)
		}
	}
	return violations
}
