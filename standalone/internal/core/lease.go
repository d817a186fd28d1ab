package core

import (
	coordinationv1 "k8s.io/api/coordination/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/vestibule/vestibule/internal/server/apigroup"
	"github.com/vestibule/vestibule/standalone/internal/store"
)

// CoordinationGroup returns coordination.k8s.io, in whose leases controllers elect their leaders.
func CoordinationGroup() store.Group {
	return store.Group{Version: coordinationv1.SchemeGroupVersion, Resources: []store.Declaration{store.Resource[*coordinationv1.Lease]{
		Name: "leases", Namespaced: true,
		Object: &coordinationv1.Lease{}, List: &coordinationv1.LeaseList{},
		CreateOnUpdate: true, NeedsResourceVersion: true, AnyFinalizer: true,
		// These ask the server to choose the leader, which Kubernetes does not do by default either.
		Prepare:  func(l, _ *coordinationv1.Lease) { l.Spec.Strategy, l.Spec.PreferredHolder = nil, nil },
		Validate: validateLease,
		Columns: apigroup.Table[*coordinationv1.Lease]{{Name: "Holder", Description: "Who holds the lease.", Cell: func(l *coordinationv1.Lease) string {
			return ptr.Deref(l.Spec.HolderIdentity, "")
		}}},
	}}}
}

func validateLease(l *coordinationv1.Lease) field.ErrorList {
	spec := field.NewPath("spec")
	errs := apivalidation.ValidateNonnegativeField(int64(ptr.Deref(l.Spec.LeaseTransitions, 0)), spec.Child("leaseTransitions"))
	if seconds := l.Spec.LeaseDurationSeconds; seconds != nil && *seconds <= 0 {
		errs = append(errs, field.Invalid(spec.Child("leaseDurationSeconds"), *seconds, "must be greater than 0"))
	}
	return errs
}
