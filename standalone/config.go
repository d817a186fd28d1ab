package standalone

import (
	"context"
	"net/http"
	"slices"

	extensionsserver "k8s.io/apiextensions-apiserver/pkg/apiserver"
	extensionsopenapi "k8s.io/apiextensions-apiserver/pkg/generated/openapi"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/util/webhook"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/kube-openapi/pkg/common"
	"k8s.io/utils/clock"

	"github.com/vestibule/vestibule/apis/v1alpha1"
	"github.com/vestibule/vestibule/internal/gate/selfcall"
	"github.com/vestibule/vestibule/internal/server/apigroup"
	"github.com/vestibule/vestibule/internal/server/fairness"
	"github.com/vestibule/vestibule/internal/stack"
	"github.com/vestibule/vestibule/standalone/internal/authn"
	"github.com/vestibule/vestibule/standalone/internal/collector"
	"github.com/vestibule/vestibule/standalone/internal/crd"
	"github.com/vestibule/vestibule/standalone/internal/namespace"
	"github.com/vestibule/vestibule/standalone/internal/rbac"
	"github.com/vestibule/vestibule/standalone/internal/serviceaccount"
)

const namespaceWorkers = 4

var healthPaths = []string{"/healthz", "/livez", "/readyz"}

// build finishes a config that has its port and loopback client, and returns the server.
//
// There is one generic server and no delegation: every group is installed in the one that
// serves custom resources, so that discovery and OpenAPI cover them all without an aggregator.
func (s *Server) build(o *Options, c *server.RecommendedConfig, users *authn.Users, yielded sets.Set[string], ownServed <-chan struct{}) (*server.GenericAPIServer, error) {
	client, err := kubernetes.NewForConfig(c.LoopbackClientConfig)
	if err != nil {
		return nil, err
	}
	c.ClientConfig, c.SharedInformerFactory = c.LoopbackClientConfig, informers.NewSharedInformerFactory(client, 0)
	roles, err := rbac.NewAuthorizer(c.SharedInformerFactory)
	if err != nil {
		return nil, err
	}
	tokens := &serviceaccount.Tokens{}
	known, err := users.ApplyTo(&c.Config, tokens, healthPaths)
	if err != nil {
		return nil, err
	}
	applyAuthorization(&c.Config, roles)
	reserveStacks(&c.Config)
	apis := append(builtinAPIs(roles, known, tokens, yielded), o.APIs...)
	applyOpenAPI(&c.Config, apis)

	base := o.Etcd.StorageConfig
	base.StorageObjectCountTracker = c.StorageObjectCountTracker
	storage, err := newStorageFactory(base, apis)
	if err != nil {
		return nil, err
	}
	stores := &collector.Stores{}
	for _, apply := range []func() error{
		func() error { return o.ServerRun.ApplyTo(&c.Config) },
		func() error { return o.Audit.ApplyTo(&c.Config) },
		func() error { return o.applyFeatures(&c.Config) },
		func() error { return o.Etcd.ApplyWithStorageFactoryTo(storage, &c.Config) },
		func() error { return s.bypassSocket(o.Etcd, &c.Config) },
		func() error {
			stores.RESTOptionsGetter, c.RESTOptionsGetter = c.RESTOptionsGetter, stores
			return nil
		},
		func() error { return s.openSigningKey(tokens, &c.Config) },
		func() error { return o.applyAdmission(c) },
		func() error { return addControllers(c, client) },
	} {
		if err := apply(); err != nil {
			return nil, err
		}
	}
	c.AdmissionControl = exempting{admission.NewChainHandler(crd.ReservedGroups(sets.KeySet(storage.groups)), c.AdmissionControl), o.roles()}
	if !yielded.Has(groupEvents.Group) {
		unifyEvents(&c.Config)
	}

	extensions, err := newExtensionsServer(c, ownServed)
	if err != nil {
		return nil, err
	}
	generic := extensions.GenericAPIServer
	for _, api := range apis {
		if err := api.install(generic, c.RESTOptionsGetter); err != nil {
			generic.Destroy()
			return nil, err
		}
	}
	if err := s.addCollector(o.Etcd, &c.Config, extensions, stores); err != nil {
		generic.Destroy()
		return nil, err
	}
	return generic, nil
}

// reserveStacks uses the authenticator, since nothing of ours runs sooner in the goroutine that serves a request.
func reserveStacks(c *server.Config) {
	next := c.Authentication.Authenticator
	c.Authentication.Authenticator = authenticator.RequestFunc(func(req *http.Request) (*authenticator.Response, bool, error) {
		stack.Reserve()
		return next.AuthenticateRequest(req)
	})
}

func applyAuthorization(c *server.Config, roles *rbac.Authorizer) {
	c.Authorization.Authorizer = authorizer.AuthorizerFunc(func(ctx context.Context, a authorizer.Attributes) (authorizer.Decision, string, error) {
		if !a.IsResourceRequest() && slices.Contains(healthPaths, a.GetPath()) {
			return authorizer.DecisionAllow, "", nil
		}
		return roles.Authorize(ctx, a)
	})
}

// applyFeatures puts built-in priority levels in the place of upstream's, which come from an API that is not served.
func (o *Options) applyFeatures(c *server.Config) error {
	features := *o.Features
	if seats := c.MaxRequestsInFlight + c.MaxMutatingRequestsInFlight; features.EnablePriorityAndFairness && seats > 0 {
		c.FlowControl = fairness.BuiltIn(seats, c.Authorization.Authorizer, healthPaths)
	}
	features.EnablePriorityAndFairness = false
	return features.ApplyTo(c, nil, nil)
}

func applyOpenAPI(c *server.Config, apis []API) {
	schemes := []*runtime.Scheme{extensionsserver.Scheme}
	definitions := []common.GetOpenAPIDefinitions{extensionsopenapi.GetOpenAPIDefinitions}
	for _, api := range apis {
		schemes = append(schemes, api.Scheme)
		if api.OpenAPI != nil {
			definitions = append(definitions, api.OpenAPI)
		}
	}
	apigroup.SetOpenAPI(c, "Vestibule", schemes, definitions...)
}

func addControllers(c *server.RecommendedConfig, client kubernetes.Interface) error {
	var caller selfcall.Caller
	buildChain := c.BuildHandlerChainFunc
	c.BuildHandlerChainFunc = func(api http.Handler, config *server.Config) http.Handler {
		caller.Attach(api, config)
		return buildChain(api, config)
	}
	namespaces, err := namespace.NewController(c.LoopbackClientConfig, caller.Chores(), c.SharedInformerFactory.Core().V1().Namespaces(), clock.RealClock{})
	if err != nil {
		return err
	}
	aggregator, err := rbac.NewAggregator(client.RbacV1().ClusterRoles(), c.SharedInformerFactory.Rbac().V1().ClusterRoles())
	if err != nil {
		return err
	}
	return c.AddPostStartHook("standalone-controllers", func(ctx server.PostStartHookContext) error {
		go func() {
			// Until this hook has ended, discovery lacks custom resources, and they would outlive their namespace.
			if wait.PollUntilContextCancel(ctx, pollInterval, true, func(ctx context.Context) (bool, error) {
				return client.Discovery().RESTClient().Get().AbsPath("/healthz/poststarthook/start-apiextensions-controllers").Do(ctx).Error() == nil, nil
			}) == nil {
				namespaces.Run(ctx, namespaceWorkers)
			}
		}()
		go aggregator.Run(ctx, 1)
		return nil
	})
}

func newExtensionsServer(c *server.RecommendedConfig, ownServed <-chan struct{}) (*extensionsserver.CustomResourceDefinitions, error) {
	c.MergedResourceConfig = extensionsserver.DefaultAPIResourceConfigSource()
	config := (&extensionsserver.Config{GenericConfig: c, ExtraConfig: extensionsserver.ExtraConfig{
		CRDRESTOptionsGetter: c.RESTOptionsGetter,
		ServiceResolver:      webhook.NewDefaultServiceResolver(),
		AuthResolverWrapper:  webhook.NewDefaultAuthenticationInfoResolverWrapper(nil, nil, c.LoopbackClientConfig, c.TracerProvider),
	}}).Complete()
	config.GenericConfig.EnableDiscovery = true // Complete leaves /apis to an aggregator.

	early := &crd.EarlyRequests{}
	s, err := config.New(server.NewEmptyDelegateWithCustomHandler(early))
	if err != nil {
		return nil, err
	}
	crds, own := s.Informers.Apiextensions().V1().CustomResourceDefinitions(), v1alpha1.InitializerConfigurations.GroupVersion()
	early.Router = s.GenericAPIServer.Handler.Director
	early.Awaited = map[string]<-chan struct{}{
		"/apis/":                      crds.Informer().HasSyncedChecker().Done(),
		"/apis/" + own.String() + "/": ownServed,
	}
	return s, crd.PublishGroups(crds, s.GenericAPIServer.DiscoveryGroupManager)
}
