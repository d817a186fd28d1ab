package main

import (
	"context"
	"fmt"
	"slices"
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

	"github.com/vestibule/vestibule/admit"
	"github.com/vestibule/vestibule/internal/catalog"
	"github.com/vestibule/vestibule/internal/catalog/descriptor"
	"github.com/vestibule/vestibule/internal/quota/usage"
	"github.com/vestibule/vestibule/internal/workload"
)

// webhooks is the chosen plugins, initialized. Nothing calls the cluster until informers start.
type webhooks struct {
	admit.Handler
	plugins   []descriptor.Descriptor
	workloads *workload.Set
	informers informers.SharedInformerFactory
}

func namesOf(plugins []descriptor.Descriptor) (names []string) {
	for _, plugin := range plugins {
		names = append(names, plugin.Name)
	}
	return names
}

func webhookName(plugin string) string { return strings.ToLower(plugin) + ".plugins.vestibule.dev" }

// choose returns the plugins that --plugins names, in the recommended order.
func (s *settings) choose() ([]descriptor.Descriptor, error) {
	catalog.WarnRenamed(s.plugins)
	wanted, known := catalog.Names(s.plugins), namesOf(s.servable)
	unknown := sets.List(wanted.Clone().Delete(known...))
	for _, name := range unknown {
		if why := catalog.Find(name).WhyNoWebhook; why != "" {
			return nil, fmt.Errorf("a webhook cannot serve %s: %s", name, why)
		}
	}
	if len(unknown) > 0 {
		return nil, fmt.Errorf("--plugins names unknown plugins %q; the plugins are %s", unknown, strings.Join(known, ", "))
	}
	if len(wanted) == 0 {
		return nil, fmt.Errorf("set --plugins to some of %s", strings.Join(known, ", "))
	}
	return slices.DeleteFunc(slices.Clone(s.servable), func(d descriptor.Descriptor) bool { return !wanted.Has(d.Name) }), nil
}

func (s *settings) build(ctx context.Context, cluster *rest.Config) (*webhooks, error) {
	chosen, err := s.choose()
	if err != nil {
		return nil, err
	}
	config, err := catalog.ReadConfig(s.configFile, namesOf(s.servable))
	if err != nil {
		return nil, err
	}
	w := &webhooks{plugins: chosen, workloads: config.Workloads}
	// Every other kind stays unstructured, so that a shape's paths work on a Deployment as on a custom resource.
	w.Scheme = runtime.NewScheme()
	w.Scheme.AddKnownTypes(corev1.SchemeGroupVersion, &corev1.Pod{}, &corev1.PersistentVolumeClaim{}, &corev1.PersistentVolume{})
	generic, err := w.connect(ctx, cluster)
	if err != nil {
		return nil, err
	}
	for _, d := range chosen {
		section, err := config.ConfigFor(d.Name)
		if err != nil {
			return nil, err
		}
		plugin, err := s.registry.InitPlugin(d.Name, section, admission.PluginInitializers{generic, w.workloads, asWebhook{}})
		if err != nil && section != nil {
			return nil, fmt.Errorf("%s: %w", s.configFile, err)
		} else if err != nil {
			return nil, err
		}
		resources := d.Rules.Resources(w.workloads.Declared())
		if len(resources) == 0 {
			return nil, fmt.Errorf("%s has nothing to admit: declare types in the Workloads section of --admission-control-config-file", d.Name)
		}
		if err := w.AddPlugin(webhookName(d.Name), plugin, resources...); err != nil {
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
