package inflight

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"github.com/vestibule/vestibule/internal/gate/rules"
	"github.com/vestibule/vestibule/internal/kube"
)

// Access tells what the sender of a request may do with pending objects.
type Access struct {
	// Authorizer is nil if the server authorizes nothing.
	Authorizer authorizer.UnconditionalAuthorizer
	Observers  []string
	// Cluster is set in kube-apiserver.
	Cluster bool

	// bySubresource has the names of users who last had the permission in its second form.
	// They are asked about that first, since behind a host a refusal costs a review for each object.
	bySubresource sync.Map
}

// Observes reports whether u always sees pending objects.
func (c *Access) Observes(u user.Info) bool {
	return u != nil && slices.Contains(c.Observers, u.GetName())
}

// IsController reports whether u is one of the cluster's own controllers, in kube-apiserver.
func (c *Access) IsController(u user.Info) bool { return c.Cluster && kube.IsController(u) }

// Writer describes the sender of a write to the rules. The authorizer is asked only if they need it.
func (c *Access) Writer(ctx context.Context, u user.Info, resource schema.GroupVersionResource, namespace, name string) rules.Writer {
	w := rules.Writer{User: u, Role: From(ctx).Role, MayInitialize: func() (bool, error) { return c.MayInitialize(ctx, u, resource, namespace, name) }}
	if w.Role != rules.Client {
		w.MayInitialize = func() (bool, error) { return true, nil }
	}
	if u == nil {
		w.User = &user.DefaultInfo{Name: user.Anonymous}
	}
	return w
}

// MayInitialize reports whether u has the permission in either of its forms.
// An error means that the authorizer could not tell.
func (c *Access) MayInitialize(ctx context.Context, u user.Info, resource schema.GroupVersionResource, namespace, name string) (bool, error) {
	if c.Authorizer == nil || u == nil || rules.IsAdministrator(u) {
		return c.Authorizer == nil || u != nil, nil
	}
	if resource.GroupResource() == (schema.GroupResource{Resource: "namespaces"}) {
		namespace = name // As the server authorizes any request for a namespace.
	}
	forms := [...]struct{ verb, subresource string }{{"initialize", ""}, {"update", "initialize"}}
	if _, ok := c.bySubresource.Load(u.GetName()); ok {
		slices.Reverse(forms[:])
	}
	var errs []error
	for i, form := range forms {
		decision, _, err := c.Authorizer.Authorize(ctx, authorizer.AttributesRecord{
			User: u, Verb: form.verb, ResourceRequest: true, Namespace: namespace, Name: name,
			APIGroup: resource.Group, APIVersion: resource.Version, Resource: resource.Resource, Subresource: form.subresource,
		})
		if decision == authorizer.DecisionAllow {
			if i > 0 && form.subresource != "" {
				c.bySubresource.Store(u.GetName(), nil)
			} else if i > 0 {
				c.bySubresource.Delete(u.GetName())
			}
			return true, nil
		}
		errs = append(errs, err)
	}
	if err := errors.Join(errs...); err != nil {
		return false, apierrors.NewInternalError(fmt.Errorf("cannot tell whether user %q may initialize %s: %w", u.GetName(), resource.GroupResource(), err))
	}
	return false, nil
}
