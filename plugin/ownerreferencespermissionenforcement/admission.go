// Package ownerreferencespermissionenforcement is the OwnerReferencesPermissionEnforcement admission
// plugin. It keeps a user from doing through the garbage collector what the user may not do directly:
// deleting an object by giving it an owner, or holding up an owner's deletion.
package ownerreferencespermissionenforcement

import (
	"context"
	"errors"
	"fmt"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/initializer"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/client-go/discovery"
	"k8s.io/utils/ptr"

	"github.com/vestibule/vestibule/admit"
	"github.com/vestibule/vestibule/internal/catalog/descriptor"
	"github.com/vestibule/vestibule/plugin/internal/adapter"
)

// PluginName is the plugin's name in flags and configuration.
const PluginName = "OwnerReferencesPermissionEnforcement"

// Descriptor is the plugin's entry in the library's catalog.
var Descriptor = descriptor.Descriptor{
	Name:        PluginName,
	New:         adapter.Plain(newPlugin),
	Permissions: []rbacv1.PolicyRule{descriptor.Allow("authorization.k8s.io", "subjectaccessreviews", "create")},
	Rules:       descriptor.Rules{Fixed: admit.Resource{Group: "*", Version: "*", Names: []string{"*/*"}}},
	Narrow:      narrow,
}

// Register adds the plugin to a registry.
func Register(plugins *admission.Plugins) { Descriptor.Register(plugins, nil) }

func newPlugin() admission.Interface {
	return &plugin{Handler: admission.NewHandler(admission.Create, admission.Update), kinds: newKinds()}
}

type plugin struct {
	*admission.Handler
	adapter.Clients
	authorizer authorizer.UnconditionalAuthorizer
	kinds      *kinds
}

var (
	_ admission.ValidationInterface            = (*plugin)(nil)
	_ initializer.WantsUnconditionalAuthorizer = (*plugin)(nil)
)

func (p *plugin) SetUnconditionalAuthorizer(a authorizer.UnconditionalAuthorizer) { p.authorizer = a }

func (p *plugin) ValidateInitialization() error {
	return p.SetUp(func() error {
		if p.authorizer == nil {
			return errors.New("it needs an authorizer")
		}
		if p.Loopback != nil {
			own, err := discovery.NewDiscoveryClientForConfig(p.Loopback)
			if err != nil {
				return err
			}
			p.kinds.servers = append(p.kinds.servers, own.RESTClient())
		}
		p.kinds.servers = append(p.kinds.servers, p.Client.Discovery().RESTClient())
		return nil
	})
}

var referencesPath = field.NewPath("metadata", "ownerReferences")

// Validate refuses a change of owners that needs a permission that the user lacks.
func (p *plugin) Validate(ctx context.Context, a admission.Attributes, _ admission.ObjectInterfaces) error {
	// A kubelet sends whole pods to this subresource, which ignores their owners.
	if adapter.IsPod(a) && a.GetSubresource() == "status" {
		return nil
	}
	references, old := owners(a.GetObject()), owners(a.GetOldObject())
	if equality.Semantic.DeepEqual(references, old) {
		return nil
	}
	var violations adapter.Violations
	require := func(at *field.Path, permission authorizer.AttributesRecord) error {
		allowed, err := p.allows(ctx, a, permission)
		if !allowed {
			violations.Add(at, "user %q needs permission to %s", a.GetUserInfo().GetName(), describe(permission))
		}
		return err
	}
	if a.GetOperation() == admission.Update {
		if err := require(referencesPath, permission("delete", a.GetResource(), "", a.GetNamespace(), a.GetName())); err != nil {
			return err
		}
	}
	blocking := newlyBlocking(references, old)
	if len(blocking) > 0 {
		// One who may block any owner can name a kind that is not installed yet, as a restore does.
		anything := schema.GroupVersionResource{Group: "*", Version: "*", Resource: "*"}
		if allowed, _ := p.allows(ctx, a, permission("update", anything, "finalizers", "", "*")); allowed {
			blocking = nil
		}
	}
	for _, i := range blocking {
		owner, at := references[i], referencesPath.Index(i).Child("blockOwnerDeletion")
		resources, err := p.kinds.resources(ctx, owner.APIVersion, owner.Kind)
		if err != nil {
			return adapter.Unavailable(PluginName, fmt.Errorf("finding the owner's kind %q in %q: %w", owner.Kind, owner.APIVersion, err))
		}
		if len(resources) == 0 {
			violations.Add(at, "cannot be set, because there is no kind %q in %q", owner.Kind, owner.APIVersion)
		}
		for _, r := range resources {
			namespace := ""
			if r.Scope.Name() == meta.RESTScopeNameNamespace {
				namespace = a.GetNamespace()
			}
			if err := require(at, permission("update", r.Resource, "finalizers", namespace, owner.Name)); err != nil {
				return err
			}
		}
	}
	return adapter.Deny(a, PluginName, violations)
}

func (p *plugin) allows(ctx context.Context, a admission.Attributes, permission authorizer.AttributesRecord) (bool, error) {
	permission.User = a.GetUserInfo()
	decision, _, err := p.authorizer.Authorize(ctx, permission)
	if decision != authorizer.DecisionAllow && err != nil {
		return false, adapter.Unavailable(PluginName, fmt.Errorf("checking the permission to %s: %w", describe(permission), err))
	}
	return decision == authorizer.DecisionAllow, nil
}

// newlyBlocking returns the indices of the references that block their owner's deletion and did not before.
func newlyBlocking(references, old []metav1.OwnerReference) []int {
	blocks := func(r metav1.OwnerReference) bool { return ptr.Deref(r.BlockOwnerDeletion, false) }
	var indices []int
	for i, r := range references {
		if blocks(r) && !slices.ContainsFunc(old, func(o metav1.OwnerReference) bool { return o.UID == r.UID && blocks(o) }) {
			indices = append(indices, i)
		}
	}
	return indices
}

func owners(obj runtime.Object) []metav1.OwnerReference {
	accessor, err := meta.Accessor(obj)
	if err != nil {
		return nil
	}
	return accessor.GetOwnerReferences()
}

func permission(verb string, resource schema.GroupVersionResource, subresource, namespace, name string) authorizer.AttributesRecord {
	return authorizer.AttributesRecord{
		ResourceRequest: true, Verb: verb, APIGroup: resource.Group, APIVersion: resource.Version,
		Resource: resource.Resource, Subresource: subresource, Namespace: namespace, Name: name,
	}
}

func describe(p authorizer.AttributesRecord) string {
	resource := schema.GroupResource{Group: p.APIGroup, Resource: p.Resource}.String()
	if p.Subresource != "" {
		resource += "/" + p.Subresource
	}
	return fmt.Sprintf("%s %s %q", p.Verb, resource, p.Name)
}
