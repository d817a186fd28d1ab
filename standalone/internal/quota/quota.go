// Package quota is the quota controller of a server that has no host to do that for it.
package quota

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/quota/recount"
	"github.com/vestibule/vestibule/internal/quota/usage"
)

// Install adds the controller to the config as a post-start hook. Pass the result to the admission
// options' ApplyTo, so that the ResourceQuota plugin and the controller measure alike.
func Install(c *server.RecommendedConfig) (admission.PluginInitializer, error) {
	loopback := initialization.OptIn(c.LoopbackClientConfig)
	client, err := kubernetes.NewForConfig(loopback)
	if err != nil {
		return nil, err
	}
	objects, err := dynamic.NewForConfig(loopback)
	if err != nil {
		return nil, err
	}
	q := &controller{config: recount.Config{
		Informer: c.SharedInformerFactory.Core().V1().ResourceQuotas().Informer(),
		Quotas:   client.CoreV1(), Objects: objects, Discovery: client.Discovery(),
	}}
	return q, c.AddPostStartHook("start-quota-controller", func(ctx server.PostStartHookContext) error {
		go q.run(ctx)
		return nil
	})
}

type controller struct {
	config recount.Config
	plugin recount.Delegator
}

func (q *controller) Initialize(plugin admission.Interface) {
	if delegator, ok := plugin.(recount.Delegator); ok {
		delegator.DelegateRecount()
		q.plugin = delegator
	}
}

func (q *controller) run(ctx context.Context) {
	// Until the server is ready, discovery may lack a custom resource, whose usage would drop to zero.
	if wait.PollUntilContextCancel(ctx, 100*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		return q.config.Discovery.RESTClient().Get().AbsPath("/readyz").Do(ctx).Error() == nil, nil
	}) != nil {
		return
	}
	// With the plugin off no shapes are known, and objects can only be counted.
	q.config.Meter, q.config.Counts = usage.Meter{Standalone: true}, usage.IsCountKey
	if q.plugin != nil {
		q.config.Meter, q.config.Counts = q.plugin.Meter(), func(corev1.ResourceName) bool { return true }
	}
	if err := recount.Run(ctx, q.config); err != nil {
		klog.FromContext(ctx).Error(err, "Quota usage is not being recounted")
	}
}
