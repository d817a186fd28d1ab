package strategy_test

import (
	"context"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/registry/generic/registry"

	"github.com/vestibule/vestibule/initialization/strategy"
)

var (
	widgetStrategy strategy.Strategy
	widgetStore    registry.Store
)

func ExampleWrap() {
	wrapped := strategy.Wrap(widgetStrategy)
	widgetStore.CreateStrategy, widgetStore.UpdateStrategy = wrapped, wrapped
}

// While it is pending, a widget needs only valid metadata.
func ExampleRelax() {
	wrapped := strategy.Wrap(widgetStrategy, strategy.Relax(func(_ context.Context, widget runtime.Object) field.ErrorList {
		return apivalidation.ValidateObjectMetaAccessor(widget.(metav1.Object), true, apivalidation.NameIsDNSSubdomain, field.NewPath("metadata"))
	}))
	widgetStore.CreateStrategy, widgetStore.UpdateStrategy = wrapped, wrapped
}
