package hostapi

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"
	"k8s.io/apiserver/pkg/server/healthz"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
)

// AuthoritiesConfigMap, in kube-system, is where a host publishes the authorities of its proxy and its clients.
const AuthoritiesConfigMap = "extension-apiserver-authentication"

const (
	proxyCAKey  = "requestheader-client-ca-file"
	clientCAKey = "client-ca-file"
)

// AuthoritiesCheck fails until the server has the authorities that it takes from the host. Upstream loads them
// in the background, and until then takes every request that the host proxies for an anonymous one.
//
// Proxy is the authority of the host's proxy, and all is the union of that and the clients'. Either may be nil.
func AuthoritiesCheck(host corev1client.ConfigMapsGetter, proxy, all dynamiccertificates.CAContentProvider) healthz.HealthChecker {
	var passed atomic.Bool
	return healthz.NamedCheck("host-authorities", func(req *http.Request) error {
		if passed.Load() {
			return nil
		}
		// In this order, a bundle that loads between the two reads cannot pass for the other.
		allBytes, proxyBytes := size(all), size(proxy)
		if comesFromHost(proxy, proxyCAKey) && proxyBytes == 0 {
			if err := unpublished(req.Context(), host, proxyCAKey); err != nil {
				return err
			}
		}
		if comesFromHost(all, clientCAKey) && allBytes <= proxyBytes {
			// A server that may not read the config map has started only because it is told to tolerate that.
			if err := unpublished(req.Context(), host, clientCAKey); err != nil && !apierrors.IsForbidden(err) {
				return err
			}
		}
		passed.Store(true)
		return nil
	})
}

// comesFromHost goes by the name that upstream gives to a provider that watches a config map.
func comesFromHost(provider dynamiccertificates.CAContentProvider, key string) bool {
	return provider != nil && strings.Contains(provider.Name(), "::"+AuthoritiesConfigMap+"::"+key)
}

func size(provider dynamiccertificates.CAContentProvider) int {
	if provider == nil {
		return 0
	}
	return len(bytes.TrimSpace(provider.CurrentCABundleContent()))
}

// unpublished returns nil if the host has no such authority to wait for.
func unpublished(ctx context.Context, host corev1client.ConfigMapsGetter, key string) error {
	published, err := host.ConfigMaps(metav1.NamespaceSystem).Get(ctx, AuthoritiesConfigMap, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return nil
	case err != nil:
		return err
	case published.Data[key] != "":
		return fmt.Errorf("%s of the config map %s has not loaded yet", key, AuthoritiesConfigMap)
	}
	return nil
}
