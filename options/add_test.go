package options

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authorization/authorizerfactory"
	"k8s.io/apiserver/pkg/registry/generic"
	"k8s.io/apiserver/pkg/server"
	genericoptions "k8s.io/apiserver/pkg/server/options"
	"k8s.io/apiserver/pkg/util/compatibility"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

	"github.com/vestibule/vestibule/apis/v1alpha1"
	"github.com/vestibule/vestibule/initialization/runner"
	"github.com/vestibule/vestibule/internal/catalog"
	"github.com/vestibule/vestibule/internal/testkit"
)

// An adoption is a server's start-up, as far as Install. Each function may be nil.
type adoption struct {
	before  func(*genericoptions.AdmissionOptions)
	with    []AddOption
	after   func(*Gate, *genericoptions.AdmissionOptions)
	args    string
	config  func(*server.RecommendedConfig)
	install []InstallOption
}

// run returns the plugins that were built, and the error of Install. The server is not started.
func (a adoption) run(t *testing.T) ([]string, error) {
	t.Helper()
	theirs, flags := genericoptions.NewAdmissionOptions(), pflag.NewFlagSet("", pflag.ContinueOnError)
	if a.before != nil {
		a.before(theirs)
	}
	theirs.AddFlags(flags)
	g := AddTo(theirs, flags, a.with...)
	if a.after != nil {
		a.after(g, theirs)
	}
	testkit.Must(t, flags.Parse(strings.Fields(a.args)))

	c := server.NewRecommendedConfig(scheme.Codecs)
	c.LoopbackClientConfig = &rest.Config{Host: "https://localhost", Transport: &lateLoopback{}} // It refuses every request.
	client := kubernetes.NewForConfigOrDie(c.LoopbackClientConfig)
	c.SharedInformerFactory, c.RESTOptionsGetter = informers.NewSharedInformerFactory(client, 0), generic.RESTOptions{}
	c.Authorization.Authorizer = authorizerfactory.NewAlwaysAllowAuthorizer()
	testkit.Must(t, theirs.ApplyTo(&c.Config, c.SharedInformerFactory, client, dynamic.NewForConfigOrDie(c.LoopbackClientConfig),
		utilfeature.DefaultFeatureGate, compatibility.DefaultBuildEffectiveVersion()))
	if a.config != nil {
		a.config(c)
	}
	return g.built, g.Install(c, a.install...)
}

func addOwn(name string) func(*genericoptions.AdmissionOptions) {
	return func(o *genericoptions.AdmissionOptions) {
		o.Plugins.Register(name, idle)
		o.RecommendedPluginOrder = append(o.RecommendedPluginOrder, name)
	}
}

func TestAddToKeepsTheChain(t *testing.T) {
	const (
		mutators   = "NamespaceLifecycle MutatingAdmissionPolicy MutatingAdmissionWebhook "
		validators = " ValidatingAdmissionPolicy ValidatingAdmissionWebhook"
		upstream   = mutators + "Initializers" + validators
	)
	classic := []AddOption{WithClassicPlugins()}
	for name, test := range map[string]struct {
		adoption
		want string
	}{
		"nothing of its own": {adoption{}, upstream},
		"the plugin off":     {adoption{args: "--disable-admission-plugins=Initializers"}, mutators + validators},
		"its order and defaults": {adoption{before: func(o *genericoptions.AdmissionOptions) {
			for _, name := range []string{"First", "Off", "Last"} {
				o.Plugins.Register(name, idle)
			}
			o.RecommendedPluginOrder = slices.Concat([]string{"First", "Off"}, o.RecommendedPluginOrder, []string{"Last"})
			o.DefaultOffPlugins.Insert("Off")
		}}, "First " + upstream + " Last"},
		"none of upstream's plugins": {adoption{before: func(o *genericoptions.AdmissionOptions) {
			*o = genericoptions.AdmissionOptions{Plugins: admission.NewPlugins()}
			addOwn("Mine")(o)
		}}, "Initializers Mine"},
		"classic plugins are off": {adoption{with: classic}, upstream},
		"classic plugins have their places": {
			adoption{with: classic, args: "--enable-admission-plugins=ResourceQuota,LimitRanger"},
			"NamespaceLifecycle LimitRanger MutatingAdmissionPolicy MutatingAdmissionWebhook Initializers" + validators + " ResourceQuota"},
		"its own plugin of a classic one's name": {adoption{before: addOwn("LimitRanger"), with: classic}, upstream + " LimitRanger"},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := test.run(t)
			testkit.Must(t, err)
			testkit.Equal(t, "the chain", strings.Fields(test.want), got)
		})
	}
}

func TestAddToAddsClassicPluginsOnlyIfAsked(t *testing.T) {
	theirs := genericoptions.NewAdmissionOptions()
	want := slices.Sorted(slices.Values(append(theirs.Plugins.Registered(), "Initializers")))
	AddTo(theirs, &pflag.FlagSet{})
	testkit.Equal(t, "the plugins", want, theirs.Plugins.Registered())
}

func TestAddToGivesEachClassicPluginWhatItNeeds(t *testing.T) {
	for _, plugin := range catalog.Plugins() {
		if plugin.Name == "InitialResources" { // It does not start without a configuration.
			continue
		}
		t.Run(plugin.Name, func(t *testing.T) {
			built, err := adoption{with: []AddOption{WithClassicPlugins()}, args: "--enable-admission-plugins=" + plugin.Name}.run(t)
			if err != nil || !slices.Contains(built, plugin.Name) {
				t.Errorf("got the chain %q and the error %v", built, err)
			}
		})
	}
}

func TestClassicPluginWaitsForItsCache(t *testing.T) {
	var limitRanger admission.MutationInterface
	_, err := adoption{with: []AddOption{WithClassicPlugins()}, args: "--enable-admission-plugins=LimitRanger", before: func(o *genericoptions.AdmissionOptions) {
		o.Decorators = append(o.Decorators, admission.DecoratorFunc(func(plugin admission.Interface, name string) admission.Interface {
			if name == "LimitRanger" {
				limitRanger = plugin.(admission.MutationInterface)
			}
			return plugin
		}))
	}}.run(t)
	testkit.Must(t, err)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	create := admission.NewAttributesRecord(&corev1.Pod{}, nil, corev1.SchemeGroupVersion.WithKind("Pod"), "default", "web",
		corev1.SchemeGroupVersion.WithResource("pods"), "", admission.Create, nil, false, nil)
	testkit.Must(t, testkit.Refusal(limitRanger.Admit(ended, create, nil), http.StatusServiceUnavailable, "limitranges have not loaded yet"))
}

func TestInstallRefusesWhatWouldHaveNoEffect(t *testing.T) {
	const disabled, required = "--disable-admission-plugins=Initializers", `"Initializers" is off, and this server requires it`
	check := runner.NewCheck("check.example.com", corev1.SchemeGroupVersion.WithResource("configmaps"),
		func(context.Context, *runner.CheckRequest, *corev1.ConfigMap, *corev1.ConfigMap) error { return nil })
	for name, test := range map[string]struct {
		adoption
		want string
	}{
		"a plugin of the gate's name": {adoption{before: addOwn("Initializers")}, `"Initializers" is registered twice`},
		"no storage":                  {adoption{config: func(c *server.RecommendedConfig) { c.RESTOptionsGetter = nil }}, "apply the server's options first"},
		"no chain":                    {adoption{config: func(c *server.RecommendedConfig) { c.AdmissionControl = nil }}, "lacks the admission chain"},
		"a delegate without storage":  {adoption{install: []InstallOption{WithDelegate(&server.Config{})}}, "a delegate's config has no RESTOptionsGetter"},
		"a later decorator": {adoption{after: func(_ *Gate, o *genericoptions.AdmissionOptions) {
			o.Decorators = append(o.Decorators, admission.DecoratorFunc(tellName))
		}}, "Decorators were changed after AddTo"},
		"an assigned order": {adoption{after: func(_ *Gate, o *genericoptions.AdmissionOptions) {
			o.RecommendedPluginOrder = genericoptions.NewAdmissionOptions().RecommendedPluginOrder
		}}, `"Initializers" is lost`},
		"an imposed initializer, disabled": {adoption{args: disabled, after: func(g *Gate, _ *genericoptions.AdmissionOptions) {
			g.ImposeInitializer(idleInitializer("imposed.example.com", "configmaps"), v1alpha1.Initializer{})
		}}, required},
		"an imposed check, disabled": {adoption{args: disabled, after: func(g *Gate, _ *genericoptions.AdmissionOptions) {
			g.ImposeCheck(check, v1alpha1.Check{})
		}}, required},
		"warnings from a plugin that is off": {
			adoption{with: []AddOption{WithClassicPlugins()}, args: "--warn-admission-plugins=LimitRanger"}, `"LimitRanger", which is not on`},
		"warnings from the gate":      {adoption{args: "--warn-admission-plugins=Initializers"}, `--warn-admission-plugins names "Initializers"`},
		"warnings from its own quota": {adoption{before: addOwn("ResourceQuota"), args: "--warn-admission-plugins=ResourceQuota"}, `names "ResourceQuota"`},
		"a bad setting":               {adoption{args: "--pending-get-status=404"}, "--pending-get-status"},
	} {
		t.Run(name, func(t *testing.T) {
			if _, err := test.run(t); err == nil || !strings.Contains(err.Error(), test.want) {
				t.Errorf("got %v, want an error with %q", err, test.want)
			}
		})
	}
}
