package configuration

import (
	"context"
	"encoding/json"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/pager"
	"k8s.io/utils/ptr"

	"github.com/vestibule/vestibule/apis/v1alpha1"
	"github.com/vestibule/vestibule/internal/hostapi"
)

const (
	callTimeout  = 15 * time.Second
	minWatchTime = 5 * time.Minute
)

// host reads InitializerConfigurations, as unstructured objects so that a malformed one cannot fail a list.
type host struct {
	client    rest.Interface
	discovery rest.Interface
}

func newHost(config *rest.Config) (*host, error) {
	config = rest.CopyConfig(config)
	config.Timeout, config.QPS, config.RateLimiter = 0, -1, nil // the source sets its own pace
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	client, err := rest.UnversionedRESTClientForConfigAndClient(dynamic.ConfigFor(config), httpClient)
	if err != nil {
		return nil, err
	}
	discoveryClient, err := discovery.NewDiscoveryClientForConfigAndClient(config, httpClient)
	if err != nil {
		return nil, err
	}
	return &host{client: client, discovery: discoveryClient.RESTClient()}, nil
}

func (h *host) get(options metav1.ListOptions) *rest.Request {
	resource := v1alpha1.InitializerConfigurations
	return h.client.Get().AbsPath("/apis", resource.Group, resource.Version, resource.Resource).
		SpecificallyVersionedParams(&options, metav1.ParameterCodec, metav1.SchemeGroupVersion)
}

// list returns every object, as of now, and the resource version to watch from.
func (h *host) list(ctx context.Context) (objects []*unstructured.Unstructured, version string, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	all, _, err := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		page := &unstructured.UnstructuredList{}
		err := h.get(options).Do(ctx).Into(page)
		version = page.GetResourceVersion()
		return page, err
	}).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, "", err
	}
	err = meta.EachListItem(all, func(object runtime.Object) error {
		objects = append(objects, object.(*unstructured.Unstructured))
		return nil
	})
	return objects, version, err
}

func (h *host) watch(ctx context.Context, version string) (watch.Interface, error) {
	seconds := int64(wait.Jitter(minWatchTime, 1).Seconds())
	// The client's own retries would leave the store unaware, for seconds, that it has no watch.
	return h.get(metav1.ListOptions{Watch: true, ResourceVersion: version, TimeoutSeconds: ptr.To(seconds)}).MaxRetries(0).Watch(ctx)
}

// patchStatus stores the status, unless the object has changed. A merge patch leaves the fields that only a newer server knows.
func (h *host) patchStatus(ctx context.Context, object *v1alpha1.InitializerConfiguration, status v1alpha1.InitializerConfigurationStatus) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	patch, err := json.Marshal(v1alpha1.InitializerConfiguration{ObjectMeta: metav1.ObjectMeta{ResourceVersion: object.ResourceVersion}, Status: status})
	if err != nil {
		return err
	}
	resource := v1alpha1.InitializerConfigurations
	return h.client.Patch(types.MergePatchType).AbsPath("/apis", resource.Group, resource.Version, resource.Resource, object.Name, "status").
		Param("fieldManager", "vestibule").Body(patch).Do(ctx).Error()
}

// lacksAPI reports whether a list failed with listErr because the CustomResourceDefinition is not installed.
func (h *host) lacksAPI(ctx context.Context, listErr error, seen bool) bool {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return hostapi.IsAbsent(ctx, h.discovery, v1alpha1.InitializerConfigurations, listErr, seen)
}
