package standalone

import (
	"errors"
	"fmt"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/registry/generic"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/client-go/kubernetes"
	"k8s.io/kube-openapi/pkg/common"

	"github.com/vestibule/vestibule/internal/server/apigroup"
	"github.com/vestibule/vestibule/standalone/internal/admissionregistration"
	"github.com/vestibule/vestibule/standalone/internal/core"
	"github.com/vestibule/vestibule/standalone/internal/rbac"
	"github.com/vestibule/vestibule/standalone/internal/review"
	"github.com/vestibule/vestibule/standalone/internal/serviceaccount"
	"github.com/vestibule/vestibule/standalone/internal/store"
)

// API is an API group that is compiled into the server. Every field but Roles is required.
type API struct {
	// Scheme holds the group's types, internal ones too, with their defaults, conversions and version priority.
	// Handlers also need what metav1.AddToGroupVersion(scheme, metav1.Unversioned) adds.
	// A scheme has no lock, so finish it before the server starts. Servers only read it, and may share it.
	Scheme *runtime.Scheme
	// StorageVersion names the group, and the version that is written to etcd.
	StorageVersion schema.GroupVersion
	// OpenAPI defines the group's types. It may leave out those of apimachinery and core/v1.
	OpenAPI common.GetOpenAPIDefinitions
	// NewStorage returns the storage by version and then by path, such as "widgets" or "widgets/status".
	// Initializers can gate the stores that are completed with the getter.
	NewStorage func(generic.RESTOptionsGetter) (map[string]map[string]rest.Storage, error)
	// Roles are made at each start, or given the rules that they lack. Label one
	// rbac.authorization.k8s.io/aggregate-to-edit: "true" to add it to edit; admin and view work alike.
	Roles []rbacv1.ClusterRole

	// self, if set, is connected when the group is installed.
	self *store.Self
}

func (a API) validate() error {
	switch {
	case a.StorageVersion.Group == "":
		return errors.New("an API needs a StorageVersion with a group")
	case a.Scheme == nil || a.OpenAPI == nil || a.NewStorage == nil:
		return fmt.Errorf("the API %s needs Scheme, OpenAPI and NewStorage", a.StorageVersion.Group)
	case !a.Scheme.IsVersionRegistered(a.StorageVersion):
		return fmt.Errorf("the Scheme of the API %s lacks its StorageVersion, %s", a.StorageVersion.Group, a.StorageVersion.Version)
	case !a.Scheme.Recognizes(metav1.Unversioned.WithKind("ListOptions")):
		return fmt.Errorf("the Scheme of the API %s lacks the request options: call metav1.AddToGroupVersion(scheme, metav1.Unversioned)", a.StorageVersion.Group)
	}
	return nil
}

func (a API) install(s *server.GenericAPIServer, getter generic.RESTOptionsGetter) error {
	if a.self != nil && a.self.Interface == nil {
		client, err := kubernetes.NewForConfig(s.LoopbackClientConfig)
		if err != nil {
			return err
		}
		a.self.Interface = client
	}
	storage, err := a.NewStorage(getter)
	if err != nil {
		return fmt.Errorf("making the storage of %s: %w", a.StorageVersion, err)
	}
	group := apigroup.New(a.Scheme, a.StorageVersion.Group, storage)
	if a.StorageVersion.Group == "" {
		return s.InstallLegacyAPIGroup(server.DefaultLegacyAPIPrefix, group)
	}
	return s.InstallAPIGroup(group)
}

// builtinAPIs returns the groups that a host would serve. They have no OpenAPI, as every server has their definitions.
// They share a scheme, as some serve another's types.
func builtinAPIs(roles *rbac.Authorizer, users authenticator.Request, tokens *serviceaccount.Tokens, yielded sets.Set[string]) []API {
	var apis []API
	self, scheme := &store.Self{}, runtime.NewScheme()
	coreGroup, eventsGroup := core.Groups(self, tokens)
	for _, group := range []store.Group{
		coreGroup, eventsGroup, core.CoordinationGroup(), core.StorageGroup(), rbac.Group(roles), admissionregistration.Group(roles, self),
		review.AuthenticationGroup(users), review.AuthorizationGroup(roles),
	} {
		if yielded.Has(group.Version.Group) {
			continue
		}
		metav1.AddToGroupVersion(scheme, group.Version)
		for _, resource := range group.Resources {
			resource.AddToScheme(scheme, group.Version)
		}
		utilruntime.Must(scheme.SetVersionPriority(group.Version))
		apis = append(apis, API{
			self:           self,
			Scheme:         scheme,
			StorageVersion: group.Version,
			NewStorage: func(getter generic.RESTOptionsGetter) (map[string]map[string]rest.Storage, error) {
				paths := map[string]rest.Storage{}
				for _, resource := range group.Resources {
					if err := resource.AddStorage(paths, scheme, group.Version, getter); err != nil {
						return nil, err
					}
				}
				return map[string]map[string]rest.Storage{group.Version.Version: paths}, nil
			},
		})
	}
	return apis
}
