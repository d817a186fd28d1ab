// Package access decides who may see a pending object, and who may write to it.
package access

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"github.com/vestibule/vestibule/internal/gate/reply"
	"github.com/vestibule/vestibule/internal/gate/rules"
)

// Checker answers for one server.
type Checker struct {
	// Authorizer is nil if the server authorizes nothing.
	Authorizer authorizer.UnconditionalAuthorizer
	Observers  []string
}

// Observes reports whether u always sees pending objects.
func (c *Checker) Observes(u user.Info) bool {
	return u != nil && slices.Contains(c.Observers, u.GetName())
}

// MayInitialize reports whether u has the permission in either of its forms.
// An error means that the authorizer could not tell.
func (c *Checker) MayInitialize(ctx context.Context, u user.Info, resource schema.GroupVersionResource, namespace, name string) (bool, error) {
	if c.Authorizer == nil {
		return true, nil
	}
	if u == nil {
		return false, nil
	}
	if rules.IsAdministrator(u) {
		return true, nil
	}
	var errs []error
	for _, form := range [...]struct{ verb, subresource string }{{"initialize", ""}, {"update", "initialize"}} {
		decision, _, err := c.Authorizer.Authorize(ctx, authorizer.AttributesRecord{
			User: u, Verb: form.verb, ResourceRequest: true, Namespace: namespace, Name: name,
			APIGroup: resource.Group, APIVersion: resource.Version, Resource: resource.Resource, Subresource: form.subresource,
		})
		if decision == authorizer.DecisionAllow {
			return true, nil
		}
		errs = append(errs, err)
	}
	if err := errors.Join(errs...); err != nil {
		return false, apierrors.NewInternalError(fmt.Errorf("cannot tell whether user %q may initialize %s: %w", u.GetName(), resource.GroupResource(), err))
	}
	return false, nil
}

// CheckWrite returns the refusal for a user who may not write to a pending object.
func (c *Checker) CheckWrite(ctx context.Context, u user.Info, resource schema.GroupVersionResource, about reply.Object) error {
	namespace := about.Namespace
	if resource.GroupResource() == (schema.GroupResource{Resource: "namespaces"}) {
		namespace = about.Name // As the server authorizes any request for a namespace.
	}
	permitted, err := c.MayInitialize(ctx, u, resource, namespace, about.Name)
	if err != nil || permitted {
		return err
	}
	if u == nil {
		return about.NotPermitted(user.Anonymous)
	}
	return about.NotPermitted(u.GetName())
}
