package options

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"

	"github.com/vestibule/vestibule/internal/hostapi"
	"github.com/vestibule/vestibule/internal/server/startup"
)

const imposedHook = "imposed-initializers"

// imposedStep is an initializer or a check that no configuration removes.
type imposedStep struct {
	kind, name string
	resource   schema.GroupVersionResource
}

func (s imposedStep) String() string { return fmt.Sprintf("%s %q", s.kind, s.name) }

// complete gives a policy the step's name and a rule for the version of its resource. It refuses one that names anything else.
func (s imposedStep) complete(name *string, rules *[]admissionregistrationv1.Rule, version string) error {
	if *name != "" && *name != s.name {
		return fmt.Errorf("%s: its policy has the name %q", s, *name)
	}
	*name = s.name
	own := admissionregistrationv1.Rule{APIGroups: []string{s.resource.Group}, APIVersions: []string{version}, Resources: []string{s.resource.Resource}}
	if len(*rules) == 0 {
		*rules = append(*rules, own)
	}
	for _, rule := range *rules {
		if !slices.Equal(rule.APIGroups, own.APIGroups) || !slices.Equal(rule.Resources, own.Resources) {
			return fmt.Errorf("%s: it serves only %s, but a rule has groups %q and resources %q; impose one for each resource",
				s, s.resource.GroupResource(), rule.APIGroups, rule.Resources)
		}
	}
	return nil
}

// requireResources makes the start fail if the server lacks an imposed step's resource.
// That is known only once it runs, since its APIs are installed after the options are applied.
func (c *compiledIn) requireResources(config *server.Config, stores func(schema.GroupResource) bool) error {
	if len(c.imposed) == 0 {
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
			missing, err = unserved(ctx, client.RESTClient(), c.imposed)
			return err == nil && (complete || len(missing) == 0), nil
		}) != nil || len(missing) == 0 {
			return nil
		}
		return startup.Fail(ctx, errors.Join(missing...))
	})
}

// unserved has an error for each step whose resource the server lacks. Err means that it cannot tell.
func unserved(ctx context.Context, server rest.Interface, steps []imposedStep) (missing []error, err error) {
	for _, step := range steps {
		served, err := hostapi.IsServed(ctx, server, step.resource)
		if err != nil {
			return nil, err
		}
		if !served {
			missing = append(missing, fmt.Errorf("imposed %s: this server has no resource %q in %q; correct it, or install its CustomResourceDefinition at the start",
				step, step.resource.Resource, step.resource.GroupVersion()))
		}
	}
	return missing, nil
}
