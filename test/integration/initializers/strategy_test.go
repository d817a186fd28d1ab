package initializers_test

import (
	"context"
	"net/http"
	"testing"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/registry/generic"
	"k8s.io/apiserver/pkg/registry/generic/registry"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/storage/names"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/initialization/strategy"
	"github.com/vestibule/vestibule/internal/sample"
	"github.com/vestibule/vestibule/internal/sample/api"
	"github.com/vestibule/vestibule/internal/testkit"
	"github.com/vestibule/vestibule/standalone"
	"github.com/vestibule/vestibule/vestibuletest"
)

func TestInitializerSetsAnImmutableField(t *testing.T) {
	s := newScene(t, workloads, stepA, stepB)
	s.stage("one")
	s.finish(s.ivy, "one", setSpec("class", "silver")).want(http.StatusOK)
	s.finish(s.ivy, "one", setSpec("class", "Not Valid")).want(422, "spec.class")
	s.finish(s.ivy, "one", setSpec("class", "gold")).want(http.StatusOK)
	s.admin.merge(s.path("one"), `{"spec":{"class":"lead"}}`).want(422, "immutable")
}

func TestRelaxedCreateIsValidatedInFullAtTheReveal(t *testing.T) {
	t.Parallel()
	config := serverConfig()
	config.APIs = []standalone.API{classRequired()}
	s := sceneIn(t, vestibuletest.Start(t, config), "relaxed", workloads, stepA+", objectSelector: {matchLabels: {gated: 'yes'}}")
	const gated = ", labels: {gated: 'yes'}"
	s.alice.post(s.path(), s.manifest("ungated")).want(422, "spec.class")

	create := s.hold("filled" + gated)
	s.finish(s.ivy, "filled", setSpec("replicas", int64(-1))).want(422, "spec.replicas") // The writer can mend that.
	s.finish(s.ivy, "filled", setSpec("class", "gold")).want(http.StatusOK)
	testkit.Equal(t, "what the store's Decorator wrote", "gold", create.want(http.StatusCreated).object().GetAnnotations()["class"])

	create = s.hold("unfilled" + gated)
	s.finish(s.ivy, "unfilled").want(422, "spec.class")
	create.want(422, "spec.class").because(initialization.CauseDenied)
}

// classRequired serves Workloads that need a class, but not while they are pending.
func classRequired() standalone.API {
	group := sample.API()
	group.NewStorage = func(getter generic.RESTOptionsGetter) (map[string]map[string]rest.Storage, error) {
		strict := needsClass{group.Scheme, names.SimpleNameGenerator}
		wrapped := strategy.Wrap(strict, strategy.Relax(validateReplicas))
		store := &registry.Store{
			NewFunc:                   func() runtime.Object { return &api.Workload{} },
			NewListFunc:               func() runtime.Object { return &api.WorkloadList{} },
			DefaultQualifiedResource:  api.Resource("workloads"),
			SingularQualifiedResource: api.Resource("workload"),
			TableConvertor:            rest.NewDefaultTableConvertor(api.Resource("workloads")),
			CreateStrategy:            wrapped,
			UpdateStrategy:            wrapped,
			DeleteStrategy:            strict,
			Decorator: func(obj runtime.Object) {
				if w, ok := obj.(*api.Workload); ok && !initialization.IsPending(w) {
					w.Annotations = map[string]string{"class": w.Spec.Class}
				}
			},
		}
		return map[string]map[string]rest.Storage{"v1": {"workloads": store}}, store.CompleteWithOptions(&generic.StoreOptions{RESTOptions: getter})
	}
	return group
}

func validateReplicas(_ context.Context, obj runtime.Object) field.ErrorList {
	return apivalidation.ValidateNonnegativeField(int64(obj.(*api.Workload).Spec.Replicas), field.NewPath("spec", "replicas"))
}

type needsClass struct {
	runtime.ObjectTyper
	names.NameGenerator
}

func (needsClass) Validate(ctx context.Context, obj runtime.Object) field.ErrorList {
	errs := validateReplicas(ctx, obj)
	if obj.(*api.Workload).Spec.Class == "" {
		errs = append(errs, field.Required(field.NewPath("spec", "class"), ""))
	}
	return errs
}

func (n needsClass) ValidateUpdate(ctx context.Context, obj, _ runtime.Object) field.ErrorList {
	return n.Validate(ctx, obj)
}

func (needsClass) NamespaceScoped() bool                                            { return true }
func (needsClass) AllowCreateOnUpdate(context.Context) bool                         { return false }
func (needsClass) AllowUnconditionalUpdate(context.Context) bool                    { return true }
func (needsClass) Canonicalize(runtime.Object)                                      {}
func (needsClass) PrepareForCreate(context.Context, runtime.Object)                 {}
func (needsClass) PrepareForUpdate(_ context.Context, _, _ runtime.Object)          {}
func (needsClass) WarningsOnCreate(context.Context, runtime.Object) []string        { return nil }
func (needsClass) WarningsOnUpdate(_ context.Context, _, _ runtime.Object) []string { return nil }
