package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/initializer"
	"k8s.io/apiserver/pkg/authorization/authorizerfactory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/vestibule/vestibule/admit"
	"github.com/vestibule/vestibule/internal/catalog"
	"github.com/vestibule/vestibule/internal/quota/usage"
	"github.com/vestibule/vestibule/plugin/noderestriction"
	"github.com/vestibule/vestibule/plugin/workload"
)

// webhooks is the chosen plugins, initialized. Nothing calls the cluster until informers start.
type webhooks struct {
	admit.Handler
	names     []string
	workloads *workload.Set
	informers informers.SharedInformerFactory
}

// known returns the plugins that can be served.
func (s *settings) known() []string {
	var names []string
	for _, plugin := range catalog.Plugins(s.tolerations) {
		if plugin.Name != noderestriction.PluginName {
			names = append(names, plugin.Name)
		}
	}
	return names
}

// choose returns a registry of the chosen plugins, and their names in the recommended order.
func (s *settings) choose() (*admission.Plugins, []string, error) {
	wanted := sets.New[string]()
	for _, name := range s.plugins {
		name = strings.TrimSpace(name)
		if current, renamed := catalog.Aliases[name]; renamed {
			klog.Warningf("The admission plugin %s is now named %s", name, current)
		}
		wanted.Insert(cmp.Or(catalog.Aliases[name], name))
	}
	if wanted.Has(noderestriction.PluginName) {
		return nil, nil, errors.New("a webhook cannot serve NodeRestriction: it would have to exempt some writes by nodes, " +
			"or stop every node's while it is down. Name the plugin in kube-apiserver's --enable-admission-plugins instead")
	}
	registry := admission.NewPlugins()
	var names []string
	for _, plugin := range catalog.Plugins(s.tolerations) {
		if wanted.Has(plugin.Name) {
			plugin.Register(registry)
			names = append(names, plugin.Name)
		}
	}
	if unknown := wanted.Delete("").Delete(names...); len(unknown) > 0 {
		return nil, nil, fmt.Errorf("--plugins names unknown plugins %q; the plugins are %s", sets.List(unknown), strings.Join(s.known(), ", "))
	}
	if len(names) == 0 {
		return nil, nil, fmt.Errorf("set --plugins to some of %s", strings.Join(s.known(), ", "))
	}
	return registry, names, nil
}

func (s *settings) build(ctx context.Context, cluster *rest.Config) (*webhooks, error) {
	registry, names, err := s.choose()
	if err != nil {
		return nil, err
	}
	config, err := catalog.ReadConfig(s.configFile, s.known())
	if err != nil {
		return nil, err
	}
	w := &webhooks{names: names, workloads: config.Workloads}
	// Every other kind stays unstructured, so that a shape's paths work on a Deployment as on a custom resource.
	w.Scheme = runtime.NewScheme()
	w.Scheme.AddKnownTypes(corev1.SchemeGroupVersion, &corev1.Pod{}, &corev1.PersistentVolumeClaim{}, &corev1.PersistentVolume{})
	generic, err := w.connect(ctx, cluster)
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		section, err := config.ConfigFor(name)
		if err != nil {
			return nil, err
		}
		plugin, err := registry.InitPlugin(name, section, admission.PluginInitializers{generic, w.workloads, asWebhook{}})
		if err != nil && section != nil {
			return nil, fmt.Errorf("%s: %w", s.configFile, err)
		} else if err != nil {
			return nil, err
		}
		resources := requestsOf(name, w.workloads)
		if len(resources) == 0 {
			return nil, fmt.Errorf("%s has nothing to admit: declare types in the Workloads section of --admission-control-config-file", name)
		}
		if err := w.AddPlugin(webhookName(name), plugin, resources...); err != nil {
			return nil, err
		}
	}
	return w, nil
}

// asWebhook keeps quota from counting an object that the cluster's own plugin counts too.
type asWebhook struct{}

func (asWebhook) Initialize(plugin admission.Interface) {
	if quota, ok := plugin.(usage.WebhookPlugin); ok {
		quota.LeaveCountsToCluster()
	}
}

// connect returns what an API server gives its plugins.
func (w *webhooks) connect(ctx context.Context, cluster *rest.Config) (admission.PluginInitializer, error) {
	cluster.QPS = -1 // Plugins call the cluster while a request waits. Its own fairness limits them.
	client, err := kubernetes.NewForConfig(cluster)
	if err != nil {
		return nil, err
	}
	dynamicClient, err := dynamic.NewForConfig(cluster)
	if err != nil {
		return nil, err
	}
	authorizer, err := authorizerfactory.DelegatingAuthorizerConfig{
		SubjectAccessReviewClient: client.AuthorizationV1(),
		WebhookRetryBackoff:       &wait.Backoff{Duration: 100 * time.Millisecond, Factor: 2, Steps: 3},
	}.New()
	if err != nil {
		return nil, err
	}
	w.informers = informers.NewSharedInformerFactory(client, 0)
	return initializer.New(client, dynamicClient, w.informers, authorizer, nil, nil, ctx.Done(), nil), nil
}
