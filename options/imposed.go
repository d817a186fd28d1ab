package options

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"

	"github.com/vestibule/vestibule/internal/engine"
	"github.com/vestibule/vestibule/internal/hostapi"
	"github.com/vestibule/vestibule/internal/server/startup"
)

const imposedHook = "imposed-initializers"

// requireResources makes the start fail if the server lacks an imposed initializer's resource.
// That is known only once it runs, since its APIs are installed after the options are applied.
func (c *compiledIn) requireResources(config *server.Config, stores func(schema.GroupResource) bool) error {
	if len(c.imposedSpecs) == 0 {
		return nil
	}
	return config.AddPostStartHook(imposedHook, func(ctx server.PostStartHookContext) error {
		client, err := discovery.NewDiscoveryClientForConfig(ctx.LoopbackClientConfig)
		if err != nil {
			return err
		}
		hasCRDs := stores(schema.GroupResource{Group: "apiextensions.k8s.io", Resource: "customresourcedefinitions"})
		var missing []error
		if wait.PollUntilContextCancel(ctx, 100*time.Millisecond, true, func(ctx context.Context) (bool, error) {
			// A server serves all of its custom resources by the time that it is otherwise ready.
			complete := !hasCRDs || client.RESTClient().Get().AbsPath("/readyz").Param("exclude", "poststarthook/"+imposedHook).Do(ctx).Error() == nil
			missing, err = unserved(ctx, client.RESTClient(), c.imposedSpecs)
			return err == nil && (complete || len(missing) == 0), nil
		}) != nil || len(missing) == 0 {
			return nil
		}
		return startup.Fail(ctx, errors.Join(missing...))
	})
}

// unserved has an error for each initializer whose resource the server lacks. Err means that it cannot tell.
func unserved(ctx context.Context, server rest.Interface, specs []engine.Spec) (missing []error, err error) {
	for _, spec := range specs {
		served, err := hostapi.IsServed(ctx, server, spec.Resource)
		if err != nil {
			return nil, err
		}
		if !served {
			missing = append(missing, fmt.Errorf("imposed initializer %q: this server has no resource %q in %q; correct it, or install its CustomResourceDefinition at the start",
				spec.Name, spec.Resource.Resource, spec.Resource.GroupVersion()))
		}
	}
	return missing, nil
}
