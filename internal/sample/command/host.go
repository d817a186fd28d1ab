package command

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	genericoptions "k8s.io/apiserver/pkg/server/options"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"

	"github.com/vestibule/vestibule/internal/hostapi"
)

// awaitHost returns once the host can say whom to trust. Upstream asks once, and exits if the host happens to be down.
func awaitHost(ctx context.Context, o *genericoptions.DelegatingAuthenticationOptions) error {
	if o.SkipInClusterLookup || o.TolerateInClusterLookupFailure || o.RequestHeader.ClientCAFile != "" {
		return nil
	}
	config, err := rest.InClusterConfig()
	if o.RemoteKubeConfigFile != "" {
		config, err = clientcmd.BuildConfigFromFlags("", o.RemoteKubeConfigFile)
	}
	if err != nil {
		return fmt.Errorf("finding the host cluster: %w\nOutside a pod, set --kubeconfig, --authentication-kubeconfig and --authorization-kubeconfig", err)
	}
	config.Timeout = 10 * time.Second
	client, err := corev1client.NewForConfig(config)
	if err != nil {
		return err
	}
	var logged time.Time
	return wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		_, err := client.ConfigMaps(metav1.NamespaceSystem).Get(ctx, hostapi.AuthoritiesConfigMap, metav1.GetOptions{})
		answered := err == nil || apierrors.IsNotFound(err)
		if !answered && time.Since(logged) > 30*time.Second {
			logged = time.Now()
			klog.FromContext(ctx).Error(err, "Cannot ask the host whom to trust; waiting for it")
		}
		return answered, nil
	})
}
