package registry

import (
	"context"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/vestibule/vestibule/internal/sample/api"
)

var (
	scaleKind     = autoscalingv1.SchemeGroupVersion.WithKind("Scale")
	replicasPath  = fieldpath.MakePathOrDie("spec", "replicas")
	replicasPaths = managedfields.ResourcePathMappings{api.GroupName + "/v1": replicasPath, api.GroupName + "/v1beta1": replicasPath}
)

// scaleStorage shows a Workload as a Scale, and takes the number of replicas from one.
type scaleStorage struct{ workloads rest.Patcher }

var (
	_ rest.Patcher                  = scaleStorage{}
	_ rest.GroupVersionKindProvider = scaleStorage{}
)

func (scaleStorage) New() runtime.Object { return &autoscalingv1.Scale{} }

func (scaleStorage) GroupVersionKind(schema.GroupVersion) schema.GroupVersionKind { return scaleKind }

// Destroy leaves the storage to the main resource, which shares it.
func (scaleStorage) Destroy() {}

func (s scaleStorage) Get(ctx context.Context, name string, options *metav1.GetOptions) (runtime.Object, error) {
	obj, err := s.workloads.Get(ctx, name, options)
	if err != nil {
		return nil, err
	}
	return scaleOf(obj), nil
}

// Update never creates the Workload, not even for a server-side apply.
func (s scaleStorage) Update(ctx context.Context, name string, info rest.UpdatedObjectInfo, _ rest.ValidateObjectFunc,
	validate rest.ValidateObjectUpdateFunc, _ bool, options *metav1.UpdateOptions,
) (runtime.Object, bool, error) {
	obj, _, err := s.workloads.Update(ctx, name, scaling{info, name}, nil, func(ctx context.Context, obj, old runtime.Object) error {
		return validate(ctx, scaleOf(obj), scaleOf(old))
	}, false, options)
	if err != nil {
		return nil, false, err
	}
	return scaleOf(obj), false, nil
}

// scaling turns an update of a Scale into one of its Workload.
type scaling struct {
	rest.UpdatedObjectInfo
	name string
}

func (s scaling) UpdatedObject(ctx context.Context, old runtime.Object) (runtime.Object, error) {
	workload := old.(*api.Workload).DeepCopy()
	if workload.ResourceVersion == "" { // The store offers an empty one, since a PUT may create a Workload.
		return nil, apierrors.NewNotFound(api.Resource("workloads"), s.name)
	}
	version := schema.GroupVersion{Group: api.GroupName, Version: "v1"}
	if info, ok := request.RequestInfoFrom(ctx); ok {
		version.Version = info.APIVersion
	}
	owners := managedfields.NewScaleHandler(workload.ManagedFields, version, replicasPaths)

	before := scaleOf(workload)
	var err error
	if before.ManagedFields, err = owners.ToSubresource(); err != nil {
		return nil, err
	}
	obj, err := s.UpdatedObjectInfo.UpdatedObject(ctx, before)
	if err != nil {
		return nil, err
	}
	after := obj.(*autoscalingv1.Scale)
	if errs := apivalidation.ValidateNonnegativeField(int64(after.Spec.Replicas), field.NewPath("spec", "replicas")); len(errs) > 0 {
		return nil, apierrors.NewInvalid(scaleKind.GroupKind(), s.name, errs)
	}
	workload.Spec.Replicas, workload.ResourceVersion = after.Spec.Replicas, after.ResourceVersion
	workload.ManagedFields, err = owners.ToParent(after.ManagedFields)
	return workload, err
}

func scaleOf(obj runtime.Object) *autoscalingv1.Scale {
	w := obj.(*api.Workload)
	return &autoscalingv1.Scale{
		ObjectMeta: metav1.ObjectMeta{Name: w.Name, Namespace: w.Namespace, UID: w.UID, ResourceVersion: w.ResourceVersion, CreationTimestamp: w.CreationTimestamp},
		Spec:       autoscalingv1.ScaleSpec{Replicas: w.Spec.Replicas},
		// A Workload has no selector of its own. Its pods are those with the template's labels.
		Status: autoscalingv1.ScaleStatus{Replicas: w.Status.Replicas, Selector: labels.Set(w.Spec.Template.Labels).String()},
	}
}
