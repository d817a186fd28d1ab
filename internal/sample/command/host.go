package command

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/healthz"
	genericoptions "k8s.io/apiserver/pkg/server/options"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
)

// A host publishes the authorities of its proxy and its clients in this config map, under these keys.
const (
	trustConfigMap = "extension-apiserver-authentication"
	proxyCAKey     = "requestheader-client-ca-file"
	clientCAKey    = "client-ca-file"
)

// hostTrust is whom the host tells the server to trust.
type hostTrust struct {
	options    *genericoptions.DelegatingAuthenticationOptions
	configMaps corev1client.ConfigMapInterface
}

// newHostTrust returns nil for a server that does not depend on being told.
func newHostTrust(o *genericoptions.DelegatingAuthenticationOptions) (*hostTrust, error) {
	if o.SkipInClusterLookup || o.TolerateInClusterLookupFailure || o.RequestHeader.ClientCAFile != "" {
		return nil, nil
	}
	config, err := rest.InClusterConfig()
	if o.RemoteKubeConfigFile != "" {
		config, err = clientcmd.BuildConfigFromFlags("", o.RemoteKubeConfigFile)
	}
	if err != nil {
		return nil, fmt.Errorf("finding the host cluster: %w\nOutside a pod, set --kubeconfig, --authentication-kubeconfig and --authorization-kubeconfig", err)
	}
	config.Timeout = 10 * time.Second
	client, err := corev1client.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	return &hostTrust{o, client.ConfigMaps(metav1.NamespaceSystem)}, nil
}

func (h *hostTrust) published(ctx context.Context) (map[string]string, error) {
	configMap, err := h.configMaps.Get(ctx, trustConfigMap, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return configMap.Data, nil
}

// await returns once the host answers. Upstream asks once, and exits if the host happens to be down.
func (h *hostTrust) await(ctx context.Context) error {
	var logged time.Time
	return wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		_, err := h.published(ctx)
		if err != nil && time.Since(logged) > 30*time.Second {
			logged = time.Now()
			klog.FromContext(ctx).Error(err, "Cannot ask the host whom to trust; waiting for it")
		}
		return err == nil, nil
	})
}

// check keeps the server unready until it has the host's authorities. Upstream loads them
// in the background, and until then takes every request that the host proxies for an anonymous one.
func (h *hostTrust) check(c *server.Config) healthz.HealthChecker {
	bundles := map[string]func() []byte{proxyCAKey: c.Authentication.RequestHeaderConfig.CAContentProvider.CurrentCABundleContent}
	if h.options.ClientCert.ClientCA == "" {
		bundles[clientCAKey] = c.SecureServing.ClientCA.CurrentCABundleContent
	}
	var loaded atomic.Bool
	return healthz.NamedCheck("host-authorities", func(req *http.Request) error {
		if loaded.Load() {
			return nil
		}
		published, err := h.published(req.Context())
		if err != nil {
			return err
		}
		for key, bundle := range bundles {
			if !bytes.Contains(bundle(), []byte(strings.TrimSpace(published[key]))) {
				return fmt.Errorf("%s of the config map %s has not loaded yet", key, trustConfigMap)
			}
		}
		loaded.Store(true)
		return nil
	})
}
