package adapter

import (
	"errors"
	"fmt"
	"io"
	"sync"

	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/initializer"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/vestibule/vestibule/internal/codec/manifest"
)

// Plain returns the factory of a plugin that has no configuration. A section with settings for it is
// an error, since whoever wrote them expects an effect.
func Plain(build func() admission.Interface) admission.Factory {
	return func(section io.Reader) (admission.Interface, error) {
		if err := manifest.Decode(section, &struct{}{}); err != nil {
			return nil, fmt.Errorf("it takes no configuration: %w", err)
		}
		return build(), nil
	}
}

// Clients is embedded by a plugin that reads a cluster. The plugin initializers fill it in.
type Clients struct {
	// Client, Dynamic and Informers reach the host.
	Client    kubernetes.Interface
	Dynamic   dynamic.Interface
	Informers informers.SharedInformerFactory
	// Loopback reaches the server that runs the plugin. It is nil in a webhook.
	Loopback *rest.Config

	once     sync.Once
	setUpErr error
}

var _ interface {
	initializer.WantsExternalKubeClientSet
	initializer.WantsDynamicClient
	initializer.WantsExternalKubeInformerFactory
} = struct {
	*Clients
	admission.InitializationValidator // the plugin's part
}{}

func (c *Clients) SetExternalKubeClientSet(client kubernetes.Interface)             { c.Client = client }
func (c *Clients) SetDynamicClient(client dynamic.Interface)                        { c.Dynamic = client }
func (c *Clients) SetExternalKubeInformerFactory(f informers.SharedInformerFactory) { c.Informers = f }
func (c *Clients) SetLoopbackClientConfig(config *rest.Config)                      { c.Loopback = config }

// SetUp is the body of a plugin's ValidateInitialization. It calls setUp once, when the clients are there.
func (c *Clients) SetUp(setUp func() error) error {
	if c.Client == nil || c.Dynamic == nil || c.Informers == nil {
		return errors.New("it needs a client, a dynamic client and an informer factory")
	}
	c.once.Do(func() { c.setUpErr = setUp() })
	return c.setUpErr
}
