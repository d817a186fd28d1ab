// Package noderestriction is the NodeRestriction admission plugin. It confines a kubelet, the user
// system:node:NAME in the group system:nodes, to its own Node and the Pods that are bound to it.
//
// Unlike Kubernetes' plugin it does not look at tokens, leases, certificate requests or claim status.
package noderestriction

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/initializer"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/kubernetes"

	"github.com/vestibule/vestibule/internal/catalog/descriptor"
	"github.com/vestibule/vestibule/plugin/internal/adapter"
	"github.com/vestibule/vestibule/plugin/internal/typed"
)

// PluginName is the plugin's name in flags and configuration.
const PluginName = "NodeRestriction"

// Descriptor is the plugin's entry in the library's catalog.
var Descriptor = descriptor.Descriptor{
	Name: PluginName,
	New:  adapter.Plain(newPlugin),
	WhyNoWebhook: "it would have to exempt some writes by nodes, or stop every node's while it is down. " +
		"Name the plugin in kube-apiserver's --enable-admission-plugins instead",
}

// Register adds the plugin to a registry.
func Register(plugins *admission.Plugins) { Descriptor.Register(plugins, nil) }

func newPlugin() admission.Interface {
	return &plugin{Handler: admission.NewHandler(admission.Create, admission.Update, admission.Delete)}
}

type plugin struct {
	*admission.Handler
	client kubernetes.Interface
}

var (
	_ admission.ValidationInterface          = (*plugin)(nil)
	_ initializer.WantsExternalKubeClientSet = (*plugin)(nil)
)

func (p *plugin) SetExternalKubeClientSet(client kubernetes.Interface) { p.client = client }

func (p *plugin) ValidateInitialization() error {
	if p.client == nil {
		return errors.New(PluginName + " needs a client")
	}
	return nil
}

// Validate refuses what a node may not do to Nodes and Pods.
func (p *plugin) Validate(ctx context.Context, a admission.Attributes, o admission.ObjectInterfaces) error {
	isNode := a.GetResource().GroupResource() == corev1.Resource("nodes")
	if !isNode && !adapter.IsPod(a) || a.GetUserInfo() == nil {
		return nil
	}
	self, ok := strings.CutPrefix(a.GetUserInfo().GetName(), "system:node:")
	if !ok || !slices.Contains(a.GetUserInfo().GetGroups(), user.NodesGroup) {
		return nil
	}
	if self == "" {
		return adapter.Forbid(a, PluginName, fmt.Errorf("user %q names no node", a.GetUserInfo().GetName()))
	}
	judge := p.judgePod
	if isNode {
		judge = judgeNode
	}
	violations, err := judge(ctx, self, a, o)
	if err != nil {
		return err
	}
	return adapter.Deny(a, PluginName, violations)
}

func judgeNode(_ context.Context, self string, a admission.Attributes, o admission.ObjectInterfaces) (adapter.Violations, error) {
	node, old, err := objects[corev1.Node](a, o)
	if err != nil {
		return nil, err
	}
	name := a.GetName()
	if name == "" && old != nil {
		name = old.Name // a collection is deleted object by object, under no name
	}
	return nodeWrite(self, name, node, old), nil
}

func (p *plugin) judgePod(ctx context.Context, self string, a admission.Attributes, o admission.ObjectInterfaces) (adapter.Violations, error) {
	op, sub := a.GetOperation(), a.GetSubresource()
	if op == admission.Create && sub == "eviction" {
		return p.judgeRemoval(ctx, self, a, nil)
	}
	if sub != "" && sub != "status" || (op == admission.Update) != (sub == "status") {
		return nil, adapter.Forbid(a, PluginName, fmt.Errorf("node %q may only create mirror pods, and update the status of, delete or evict its own pods", self))
	}
	pod, old, err := objects[corev1.Pod](a, o)
	switch {
	case err != nil:
		return nil, err
	case op == admission.Delete:
		return p.judgeRemoval(ctx, self, a, old)
	case op == admission.Update:
		return statusUpdate(self, pod, old), nil
	}
	node := &corev1.Node{}
	if len(pod.OwnerReferences) > 0 {
		if node, err = p.client.CoreV1().Nodes().Get(ctx, self, metav1.GetOptions{}); apierrors.IsNotFound(err) {
			node = &corev1.Node{}
		} else if err != nil {
			return nil, adapter.Unavailable(PluginName, fmt.Errorf("reading node %q: %w", self, err))
		}
	}
	return mirrorPod(self, node.UID, pod), nil
}

// judgeRemoval reads the pod, if the request does not carry it. That is rare enough to need no cache.
func (p *plugin) judgeRemoval(ctx context.Context, self string, a admission.Attributes, pod *corev1.Pod) (adapter.Violations, error) {
	if pod == nil {
		var err error
		if pod, err = p.client.CoreV1().Pods(a.GetNamespace()).Get(ctx, a.GetName(), metav1.GetOptions{}); apierrors.IsNotFound(err) {
			return nil, err
		} else if err != nil {
			return nil, adapter.Unavailable(PluginName, fmt.Errorf("reading pod %q: %w", a.GetName(), err))
		}
	}
	return boundTo(self, pod), nil
}

// objects returns the new object unless the request is a delete, and the stored one if there is one.
func objects[T any, P interface {
	*T
	runtime.Object
}](a admission.Attributes, o admission.ObjectInterfaces) (obj, old P, err error) {
	if a.GetOperation() != admission.Delete {
		if obj, err = typed.Read[T, P](a.GetObject(), o); err != nil {
			return nil, nil, err
		}
	}
	if a.GetOperation() == admission.Update || a.GetOldObject() != nil {
		old, err = typed.Read[T, P](a.GetOldObject(), o)
	}
	return obj, old, err
}
