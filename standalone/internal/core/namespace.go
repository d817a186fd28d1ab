package core

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/storage"
	storageerrors "k8s.io/apiserver/pkg/storage/errors"
	"k8s.io/apiserver/pkg/util/dryrun"

	"github.com/vestibule/vestibule/internal/server/apigroup"
	"github.com/vestibule/vestibule/standalone/internal/store"
)

func namespaces() store.Resource[*corev1.Namespace] {
	return store.Resource[*corev1.Namespace]{
		Name: "namespaces", ShortNames: []string{"ns"},
		Object: &corev1.Namespace{}, List: &corev1.NamespaceList{},
		ValidName: apivalidation.ValidateNamespaceName,
		Default:   defaultNamespace,
		Prepare:   prepareNamespace,
		Validate:  validateNamespace,
		Fields:    func(n *corev1.Namespace) fields.Set { return fields.Set{"status.phase": string(n.Status.Phase)} },
		Columns: apigroup.Table[*corev1.Namespace]{{Name: "Status", Description: "Active or Terminating.", Cell: func(n *corev1.Namespace) string {
			return string(n.Status.Phase)
		}}},
		Subresources: []store.Subresource[*corev1.Namespace]{
			{Name: "status", Field: []string{"status"}, Copy: func(from, to *corev1.Namespace) { to.Status = from.Status }},
			{Name: "finalize", Field: []string{"spec", "finalizers"}, Copy: func(from, to *corev1.Namespace) { to.Spec.Finalizers = from.Spec.Finalizers }},
		},
		Customize: func(r *store.REST) rest.Storage {
			r.ReturnDeletedObject = true
			r.ShouldDeleteDuringUpdate = func(_ context.Context, _ string, obj, _ runtime.Object) bool {
				return len(obj.(*corev1.Namespace).Spec.Finalizers) == 0
			}
			return &namespaceREST{r, r}
		},
	}
}

func defaultNamespace(n *corev1.Namespace) {
	if n.Name != "" {
		metav1.SetMetaDataLabel(&n.ObjectMeta, corev1.LabelMetadataName, n.Name)
	}
	if n.Status.Phase == "" {
		n.Status.Phase = corev1.NamespaceActive
	}
}

func prepareNamespace(n, old *corev1.Namespace) {
	if old == nil {
		n.Status = corev1.NamespaceStatus{}
		if !slices.Contains(n.Spec.Finalizers, corev1.FinalizerKubernetes) {
			n.Spec.Finalizers = append(n.Spec.Finalizers, corev1.FinalizerKubernetes)
		}
	}
	defaultNamespace(n) // A generated name is known only now.
}

func validateNamespace(n *corev1.Namespace) field.ErrorList {
	phase := corev1.NamespaceActive
	if n.DeletionTimestamp != nil {
		phase = corev1.NamespaceTerminating
	}
	errs := apigroup.OneOf(field.NewPath("status", "phase"), &n.Status.Phase, phase)
	for _, finalizer := range n.Spec.Finalizers {
		errs = append(errs, apigroup.Invalid(field.NewPath("spec", "finalizers"), finalizer, content.IsLabelKey(string(finalizer)))...)
	}
	return append(errs, store.QualifiedFinalizers(field.NewPath("spec", "finalizers"), n.Spec.Finalizers)...)
}

// withoutDeleteCollection leaves out the one verb that would remove namespaces and not their content.
type withoutDeleteCollection interface {
	rest.Storage
	rest.Scoper
	rest.Lister
	rest.Watcher
	rest.Patcher
	rest.Creater
	rest.ResetFieldsStrategy
	rest.ShortNamesProvider
	rest.SingularNameProvider
	rest.StorageVersionProvider
}

type namespaceREST struct {
	withoutDeleteCollection
	store *store.REST
}

// Delete marks the namespace as terminating. It goes when its last finalizer does.
func (r *namespaceREST) Delete(ctx context.Context, name string, admit rest.ValidateObjectFunc, options *metav1.DeleteOptions) (runtime.Object, bool, error) {
	key, err := r.store.KeyFunc(ctx, name)
	if err != nil {
		return nil, false, err
	}
	var preconditions storage.Preconditions
	if p := options.Preconditions; p != nil {
		preconditions = storage.Preconditions{UID: p.UID, ResourceVersion: p.ResourceVersion}
	}
	marked := &corev1.Namespace{}
	err = r.store.Storage.GuaranteedUpdate(ctx, key, marked, false, &preconditions, storage.SimpleUpdate(func(obj runtime.Object) (runtime.Object, error) {
		if err := admit(ctx, obj); err != nil {
			return nil, err
		}
		n := obj.(*corev1.Namespace)
		if n.DeletionTimestamp == nil {
			n.DeletionTimestamp, n.Status.Phase = new(metav1.Now()), corev1.NamespaceTerminating
			if r.store.EnableGarbageCollection {
				n.Finalizers = withPropagation(n.Finalizers, options)
			}
		}
		return n, nil
	}), dryrun.IsDryRun(options.DryRun), nil)
	if err != nil {
		return nil, false, storageerrors.InterpretDeleteError(err, r.store.DefaultQualifiedResource, name)
	}
	if len(marked.Spec.Finalizers)+len(marked.Finalizers) > 0 {
		return marked, false, nil
	}
	return r.store.Delete(ctx, name, rest.ValidateAllObjectFunc, &metav1.DeleteOptions{
		DryRun: options.DryRun, Preconditions: metav1.NewUIDPreconditions(string(marked.UID)),
	})
}

// withPropagation gives an object the garbage collector's finalizer that a DELETE asks for. The generic store keeps its own rule private.
func withPropagation(finalizers []string, options *metav1.DeleteOptions) []string {
	policy := options.PropagationPolicy
	if orphan := options.OrphanDependents; orphan != nil { //nolint:staticcheck // Clients may still send it.
		if policy = new(metav1.DeletePropagationBackground); *orphan {
			policy = new(metav1.DeletePropagationOrphan)
		}
	}
	if policy == nil {
		return finalizers
	}
	finalizers = slices.DeleteFunc(finalizers, func(f string) bool {
		return f == metav1.FinalizerOrphanDependents || f == metav1.FinalizerDeleteDependents
	})
	switch *policy {
	case metav1.DeletePropagationOrphan:
		return append(finalizers, metav1.FinalizerOrphanDependents)
	case metav1.DeletePropagationForeground:
		return append(finalizers, metav1.FinalizerDeleteDependents)
	}
	return finalizers
}
