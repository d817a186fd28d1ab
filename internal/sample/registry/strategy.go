package registry

import (
	"context"

	"k8s.io/apimachinery/pkg/api/equality"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/storage/names"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/vestibule/vestibule/internal/sample/api"
	"github.com/vestibule/vestibule/internal/server/apigroup"
)

// workloadStrategy governs writes to everything but the status.
type workloadStrategy struct {
	runtime.ObjectTyper
	names.NameGenerator
}

func (workloadStrategy) NamespaceScoped() bool                         { return true }
func (workloadStrategy) AllowCreateOnUpdate(context.Context) bool      { return true }
func (workloadStrategy) AllowUnconditionalUpdate(context.Context) bool { return true }
func (workloadStrategy) Canonicalize(runtime.Object)                   {}

func (workloadStrategy) WarningsOnCreate(context.Context, runtime.Object) []string { return nil }

func (workloadStrategy) WarningsOnUpdate(_ context.Context, _, _ runtime.Object) []string { return nil }

func (workloadStrategy) GetResetFields() map[fieldpath.APIVersion]*fieldpath.Set {
	return inEveryVersion("status")
}

func (workloadStrategy) PrepareForCreate(_ context.Context, obj runtime.Object) {
	workload := obj.(*api.Workload)
	workload.Status = api.WorkloadStatus{}
	workload.Generation = 1
}

func (workloadStrategy) PrepareForUpdate(_ context.Context, obj, old runtime.Object) {
	workload, stored := obj.(*api.Workload), old.(*api.Workload)
	workload.Status = stored.Status
	if !equality.Semantic.DeepEqual(workload.Spec, stored.Spec) {
		workload.Generation++
	}
}

func (workloadStrategy) Validate(_ context.Context, obj runtime.Object) field.ErrorList {
	return validateWorkload(obj.(*api.Workload))
}

func (workloadStrategy) ValidateUpdate(_ context.Context, obj, old runtime.Object) field.ErrorList {
	workload, stored := obj.(*api.Workload), old.(*api.Workload)
	return append(validateWorkload(workload),
		apivalidation.ValidateImmutableField(workload.Spec.Class, stored.Spec.Class, field.NewPath("spec", "class"))...)
}

// ratcheting lets an update keep the faults of the stored object, pending or not.
type ratcheting struct{ rest.RESTUpdateStrategy }

func (r ratcheting) ValidateUpdate(ctx context.Context, obj, old runtime.Object) field.ErrorList {
	return apigroup.NewErrors(r.RESTUpdateStrategy.ValidateUpdate(ctx, obj, old), func() field.ErrorList { return validateWorkload(old.(*api.Workload)) })
}

// statusStrategy governs writes to the status subresource.
type statusStrategy struct{ workloadStrategy }

func (statusStrategy) AllowCreateOnUpdate(context.Context) bool { return false }

func (statusStrategy) GetResetFields() map[fieldpath.APIVersion]*fieldpath.Set {
	return inEveryVersion("metadata", "spec")
}

func (statusStrategy) PrepareForUpdate(_ context.Context, obj, old runtime.Object) {
	workload, stored := obj.(*api.Workload), old.(*api.Workload)
	workload.Spec = stored.Spec
	metav1.ResetObjectMetaForStatus(workload, stored)
}

func (statusStrategy) ValidateUpdate(_ context.Context, obj, _ runtime.Object) field.ErrorList {
	return validateStatus(&obj.(*api.Workload).Status, field.NewPath("status"))
}

func inEveryVersion(fields ...string) map[fieldpath.APIVersion]*fieldpath.Set {
	set := fieldpath.NewSet()
	for _, name := range fields {
		set.Insert(fieldpath.MakePathOrDie(name))
	}
	return map[fieldpath.APIVersion]*fieldpath.Set{api.GroupName + "/v1": set, api.GroupName + "/v1beta1": set}
}
