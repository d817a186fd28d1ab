package rules

import (
	"fmt"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/vestibule/vestibule/initialization"
)

// Role says who makes a request. Only code in the server's process can make one that is not a Client's.
type Role int

const (
	// Client is any request from the network.
	Client Role = iota
	// CompiledIn is a write by one of the server's own initializers, or an answer that the server passes on. It passes any subjects, and may finish several steps at once.
	CompiledIn
	// Server is the server's own upkeep. It skips admission, but for the reveal.
	Server
)

// A Writer is the sender of a create or an update.
type Writer struct {
	User user.Info
	Role Role
	// MayInitialize reports whether the user has the [Permission].
	MayInitialize func() (bool, error)
}

func (w Writer) mayTake(step initialization.Step, namespace string) bool {
	return w.Role == CompiledIn || MayTake(step, w.User, namespace)
}

// Permission names what it takes to initialize a resource.
func Permission(resource schema.GroupResource) string {
	return fmt.Sprintf(`the verb "initialize" on %s (or "update" on %s/initialize)`, resource, resource.Resource)
}

// IsAdministrator reports whether u is in system:masters.
func IsAdministrator(u user.Info) bool {
	return slices.Contains(u.GetGroups(), user.SystemPrivilegedGroup)
}

// MayTake reports whether the step's subjects admit u. A service account without a namespace is in the object's.
func MayTake(step initialization.Step, u user.Info, namespace string) bool {
	return len(step.Subjects) == 0 || IsAdministrator(u) || isSubject(step, u, namespace)
}

// MayAnswer reports whether a check's subjects admit u. They make no exception for administrators.
func MayAnswer(check initialization.Check, u user.Info, namespace string) bool {
	return isSubject(check.Step, u, namespace)
}

func isSubject(step initialization.Step, u user.Info, namespace string) bool {
	return slices.ContainsFunc(step.Subjects, func(s rbacv1.Subject) bool {
		switch s.Kind {
		case rbacv1.UserKind:
			return s.Name == u.GetName()
		case rbacv1.GroupKind:
			return slices.Contains(u.GetGroups(), s.Name)
		case rbacv1.ServiceAccountKind:
			if s.Namespace == "" {
				s.Namespace = namespace
			}
			return s.Namespace != "" && serviceaccount.MatchesUsername(s.Namespace, s.Name, u.GetName())
		}
		return false
	})
}

// AwaitsSubjects reports whether a step to come is for named subjects, who may be people, and take hours.
func AwaitsSubjects(s *initialization.State) bool {
	return AwaitsApproval(s.Checks) || slices.ContainsFunc(s.Pending, func(step initialization.Step) bool { return len(step.Subjects) > 0 })
}

// ListSubjects names the subjects of a step for people.
func ListSubjects(step initialization.Step) string {
	names := make([]string, len(step.Subjects))
	for i, s := range step.Subjects {
		names[i] = s.Kind + " " + strings.TrimPrefix(s.Namespace+"/"+s.Name, "/")
	}
	return strings.Join(names, ", ")
}
