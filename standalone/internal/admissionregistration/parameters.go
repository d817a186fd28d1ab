package admissionregistration

import (
	"cmp"
	"context"
	"fmt"

	v1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/vestibule/vestibule/standalone/internal/store"
)

// Authorizer decides whether a user may make a request.
type Authorizer interface {
	Authorize(context.Context, authorizer.Attributes) (authorizer.Decision, string, error)
}

// parameters checks that whoever writes the spec of a policy or binding may read its parameters.
// The server reads them with its own rights, and the policy can show them in a message.
// So an edit of an expression, or of what is matched, counts as much as a new paramKind or paramRef.
type parameters struct {
	access Authorizer
	self   *store.Self
}

// validateKind asks for the right to get every object of the kind, as bindings that exist already may name any.
func (p parameters) validateKind(ctx context.Context, kind *v1.ParamKind) field.ErrorList {
	if kind == nil {
		return nil
	}
	return p.validateRead(ctx, field.NewPath("spec", "paramKind"), "get", "", "", func() *v1.ParamKind { return kind })
}

// validateReference asks for the right to get what a binding names, or to list what it selects.
// KindOf returns nil if it cannot read the policy.
func (p parameters) validateReference(ctx context.Context, ref *v1.ParamRef, kindOf func() *v1.ParamKind) field.ErrorList {
	if ref == nil {
		return nil
	}
	verb := "get"
	if ref.Name == "" {
		verb = "list"
	}
	return p.validateRead(ctx, field.NewPath("spec", "paramRef"), verb, ref.Namespace, ref.Name, kindOf)
}

func (p parameters) validateRead(ctx context.Context, path *field.Path, verb, namespace, name string, kind func() *v1.ParamKind) field.ErrorList {
	requester, _ := request.UserFrom(ctx)
	mayRead := func(resource schema.GroupResource) bool {
		decision, _, _ := p.access.Authorize(ctx, authorizer.AttributesRecord{
			User: requester, Verb: verb, ResourceRequest: true,
			APIGroup: resource.Group, APIVersion: "*", Resource: resource.Resource, Namespace: namespace, Name: name,
		})
		return decision == authorizer.DecisionAllow
	}
	if mayRead(anyResource) {
		return nil
	}
	resource := p.resolve(ctx, kind())
	if mayRead(resource) {
		return nil
	}
	detail := fmt.Sprintf("a policy can show its parameters, so this takes the right to %s %q in API group %q, with the name %q, in the namespace %q",
		verb, resource.Resource, resource.Group, cmp.Or(name, "*"), cmp.Or(namespace, "*"))
	if resource.Resource == anyResource.Resource {
		detail += "; less is needed if the policy and the resource of its paramKind are created first"
	}
	return field.ErrorList{field.Forbidden(path, detail)}
}

var anyResource = schema.GroupResource{Group: "*", Resource: "*"}

// resolve returns a wildcard for what is not known, since that may turn out to be anything.
func (p parameters) resolve(ctx context.Context, kind *v1.ParamKind) schema.GroupResource {
	if kind == nil {
		return anyResource
	}
	version, err := schema.ParseGroupVersion(kind.APIVersion)
	if err != nil {
		return anyResource
	}
	served, _ := p.self.Served(ctx) // After an error nothing is known.
	for _, r := range served {
		if r.Group == version.Group && r.Version == version.Version && r.Kind == kind.Kind {
			return schema.GroupResource{Group: r.Group, Resource: r.Name}
		}
	}
	return schema.GroupResource{Group: version.Group, Resource: anyResource.Resource}
}
