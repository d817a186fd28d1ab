package pendingnamespace

import (
	"net/http"
	"path"
	"time"

	corev1 "k8s.io/api/core/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apiserver/pkg/server"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/vestibule/vestibule/initialization"
)

const namespacesPath = "/api/v1/namespaces"

// Show lets the config's client and informers see pending namespaces, which admission plugins look
// up for every write into one. Call it before anything asks the factory for namespaces.
//
// Other pending objects stay hidden from them: a pending role binding must grant nothing.
func Show(c *server.RecommendedConfig) error {
	c.ClientConfig = rest.CopyConfig(c.ClientConfig)
	c.ClientConfig.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return namespaceReads{ordinary: next, optedIn: initialization.OptIn(&rest.Config{}).WrapTransport(next)}
	})
	client, err := kubernetes.NewForConfig(c.ClientConfig)
	if err != nil {
		return err
	}
	c.SharedInformerFactory.InformerFor(&corev1.Namespace{}, func(_ kubernetes.Interface, resync time.Duration) cache.SharedIndexInformer {
		return coreinformers.NewNamespaceInformer(client, resync, cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc})
	})
	return nil
}

// namespaceReads opts in for reads of namespaces, and for nothing else.
type namespaceReads struct{ ordinary, optedIn http.RoundTripper }

var _ utilnet.RoundTripperWrapper = namespaceReads{}

func (n namespaceReads) RoundTrip(req *http.Request) (*http.Response, error) {
	if p := req.URL.Path; req.Method == http.MethodGet && (p == namespacesPath || path.Dir(p) == namespacesPath) {
		return n.optedIn.RoundTrip(req)
	}
	return n.ordinary.RoundTrip(req)
}

func (n namespaceReads) WrappedRoundTripper() http.RoundTripper { return n.ordinary }
