// Package adapter turns pure rules over k8s.io/api types into admission plugins.
//
// A plugin embeds [Base], and calls Mutate from its Admit and Check from its
// Validate. Base decides whether a request concerns the plugin, waits for its
// cache, finds the pod spec and the claims, and lets an update through when it
// leaves the offending fields alone.
package adapter

import (
	"context"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apiserver/pkg/admission"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/catalog/descriptor"
	"github.com/vestibule/vestibule/internal/workload"
)

// Scope says which requests concern a plugin.
type Scope struct {
	// Pods and Claims select the types that hold a pod spec, and those that hold claims.
	Pods, Claims bool
	// Updates adds the updates that change those parts. Creates always count.
	Updates bool
	// Subresources are those of a Pod whose writes count too.
	Subresources []string
}

// Rules returns the webhook rules that send a plugin the requests in its scope.
func (s Scope) Rules() descriptor.Rules {
	var names []string
	if s.Pods {
		names = append(names, "pods")
	}
	for _, subresource := range s.Subresources {
		names = append(names, "pods/"+subresource)
	}
	if s.Claims {
		names = append(names, "persistentvolumeclaims")
	}
	return descriptor.Rules{Fixed: descriptor.Core(names...), Workloads: []string{""}}
}

// Base is the part that the pod and claim plugins share.
type Base struct {
	Scope
	Cache
	// Name is the plugin's name.
	Name string

	workloads *workload.Set
}

var (
	_ admission.Interface = (*Base)(nil)
	_ workload.WantsSet   = (*Base)(nil)
)

// Request is a create or an update, as a rule sees it.
type Request struct {
	admission.Attributes
	workload.View
	// Old is the stored object. It is empty for a create.
	Old workload.View
}

// IsCreate reports whether the request is a create.
func (r Request) IsCreate() bool { return r.GetOperation() == admission.Create }

// IsInitializing reports whether the request is an initializer's write. On a cluster without
// the gate anyone can make it look like one, so it must never be a reason to skip a check.
func (r Request) IsInitializing() bool {
	old, ok := r.GetOldObject().(metav1.Object)
	return ok && initialization.IsPending(old)
}

// OldContainer returns the stored container that has the name of c, or nil.
func (r Request) OldContainer(c workload.Container) *corev1.Container {
	for old := range r.Old.Containers() {
		if old.Name == c.Name && old.List == c.List {
			return old.Container
		}
	}
	return nil
}

// Handles implements admission.Interface.
func (b *Base) Handles(op admission.Operation) bool {
	return op == admission.Create || op == admission.Update && b.Updates
}

// SetWorkloads implements workload.WantsSet.
func (b *Base) SetWorkloads(set *workload.Set) { b.workloads = set }

// Mutate lets a rule edit the request's object, if the request is in scope.
func (b *Base) Mutate(ctx context.Context, a admission.Attributes, rule func(context.Context, Request) error) error {
	if !b.concerns(a) {
		return nil
	}
	return b.workloads.Edit(a.GetResource(), a.GetObject(), func(view workload.View) error {
		request, ok, err := b.prepare(ctx, a, view)
		if !ok {
			return err
		}
		return rule(ctx, request)
	})
}

// Check refuses a request that is in scope and brings violations of a rule.
// The rule judges the request's View; for an update it is also run on the
// stored object, and the violations that were already there are forgiven.
func (b *Base) Check(ctx context.Context, a admission.Attributes, rule func(context.Context, Request) (Violations, error)) error {
	if !b.concerns(a) {
		return nil
	}
	view, err := b.workloads.Read(a.GetResource(), a.GetObject())
	if err != nil {
		return err
	}
	request, ok, err := b.prepare(ctx, a, view)
	if !ok {
		return err
	}
	violations, err := rule(ctx, request)
	if err != nil {
		return err
	}
	if len(violations) > 0 && b.relevant(request.Old) {
		request.View = request.Old
		existing, err := rule(ctx, request)
		if err != nil {
			return err
		}
		violations = violations.without(existing)
	}
	return Deny(a, b.Name, violations)
}

func (b *Base) concerns(a admission.Attributes) bool {
	resource := a.GetResource()
	holdsSubject := b.Pods && b.workloads.HasPod(resource) || b.Claims && b.workloads.HasClaims(resource)
	if !holdsSubject || !b.Handles(a.GetOperation()) {
		return false
	}
	if sub := a.GetSubresource(); sub != "" && (!IsPod(a) || !slices.Contains(b.Subresources, sub)) {
		return false
	}
	return !onlyMetadataChanged(a)
}

// onlyMetadataChanged spares an unstructured object from being decoded, so that
// a malformed one can still lose its finalizers.
func onlyMetadataChanged(a admission.Attributes) bool {
	object, ok := a.GetObject().(*unstructured.Unstructured)
	old, hasOld := a.GetOldObject().(*unstructured.Unstructured)
	if !ok || !hasOld || old == nil || len(object.Object) != len(old.Object) {
		return false
	}
	for key, value := range object.Object {
		if key != "metadata" && !reflect.DeepEqual(value, old.Object[key]) {
			return false
		}
	}
	return true
}

// prepare reports whether there is anything for a rule to look at, and waits for the cache if so.
func (b *Base) prepare(ctx context.Context, a admission.Attributes, view workload.View) (Request, bool, error) {
	request := Request{Attributes: a, View: view}
	if !b.relevant(view) {
		return request, false, nil
	}
	if !request.IsCreate() && a.GetOldObject() != nil {
		// A stored object that can't be read excuses nothing, and must not block its own repair.
		if old, err := b.workloads.Read(a.GetResource(), a.GetOldObject()); err == nil {
			if b.same(view, old) {
				return request, false, nil
			}
			request.Old = old
		}
	}
	err := b.Wait(ctx, b.Name)
	return request, err == nil, err
}

func (b *Base) relevant(view workload.View) bool {
	return b.Pods && view.Pod != nil || b.Claims && len(view.Claims) > 0
}

func (b *Base) same(view, old workload.View) bool {
	if b.Pods && !equality.Semantic.DeepEqual(view.Pod, old.Pod) {
		return false
	}
	return !b.Claims || slices.EqualFunc(view.Claims, old.Claims, func(a, b workload.Claim) bool {
		return equality.Semantic.DeepEqual(a.Spec, b.Spec)
	})
}

// IsPod reports whether the request is for a core Pod, whose spec is mostly
// immutable, rather than for a type that carries a template.
func IsPod(a admission.Attributes) bool {
	resource := a.GetResource()
	return resource.Group == "" && resource.Resource == "pods"
}
