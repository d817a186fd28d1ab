package options

import (
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/sets"
	mutatingwebhook "k8s.io/apiserver/pkg/admission/plugin/webhook/mutating"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"
	genericoptions "k8s.io/apiserver/pkg/server/options"

	"github.com/vestibule/vestibule/internal/catalog/descriptor"
	"github.com/vestibule/vestibule/internal/workload"
	"github.com/vestibule/vestibule/plugin/initializers"
)

// AdmissionOptions holds the plugin registry, the order of the chain and the settings of initializers.
// Make one with [NewAdmissionOptions]. For a server that has admission options already, use [AddTo].
type AdmissionOptions struct {
	// AdmissionOptions supplies Plugins, RecommendedPluginOrder, DefaultOffPlugins,
	// Decorators, EnablePlugins, DisablePlugins and ConfigFile.
	// Add to them: Validate refuses an assignment that loses what the library put there.
	genericoptions.AdmissionOptions

	// RequiredPlugins are always on. An administrator cannot disable them.
	RequiredPlugins sets.Set[string]

	// InitializerConfig is a file or folder of InitializerConfigurations, which is reloaded when it changes.
	InitializerConfig string
	// InitializerWait is how long a write is held.
	InitializerWait time.Duration
	// MaxHeldCreates is how many writes can be held at once.
	MaxHeldCreates int
	// PendingGetStatus is the code that answers a GET of a pending object: 202 or 425.
	PendingGetStatus int
	// PendingObservers are the users who always see pending objects.
	PendingObservers []string
	// HostRequestTimeout is how long the host cluster lets a request run.
	// A write that came through the host is answered before that.
	HostRequestTimeout time.Duration

	// described holds the catalog's entry for each plugin that is not the embedder's.
	described   map[string]descriptor.Descriptor
	pluginFlags *pflag.FlagSet
	shapes      []workload.Shape
	warnPlugins []string
	compiledIn  compiledIn
	originals   originals
	placements  []placement
	// mistakes are the embedder's, from calls that return no error. Validate reports them.
	mistakes []error
}

// NewAdmissionOptions returns every plugin of the library in the recommended order, and the default settings.
func NewAdmissionOptions() *AdmissionOptions {
	o := newSettings()
	o.AdmissionOptions = *genericoptions.NewAdmissionOptions()
	o.RecommendedPluginOrder = o.registerCatalog()
	o.originals = originals{plugins: o.Plugins, defaultOff: o.DefaultOffPlugins, order: slices.Clone(o.RecommendedPluginOrder)}
	o.placements = []placement{{name: initializers.PluginName, neighbor: mutatingwebhook.PluginName, after: true}}
	return o
}

// newSettings returns options without a registry.
func newSettings() *AdmissionOptions {
	return &AdmissionOptions{
		RequiredPlugins:  sets.New[string](),
		InitializerWait:  30 * time.Second,
		MaxHeldCreates:   10000,
		PendingGetStatus: http.StatusTooEarly,
		PendingObservers: []string{
			user.KubeControllerManager,
			serviceaccount.MakeUsername("kube-system", "generic-garbage-collector"),
			serviceaccount.MakeUsername("kube-system", "namespace-controller"),
		},
		HostRequestTimeout: time.Minute,
		described:          map[string]descriptor.Descriptor{},
		pluginFlags:        &pflag.FlagSet{},
	}
}

// AddFlags adds the admission flags. Register plugins first, so that the help lists them.
func (o *AdmissionOptions) AddFlags(flags *pflag.FlagSet) {
	if o == nil {
		return
	}
	o.AdmissionOptions.AddFlags(flags)
	o.addOwnFlags(flags)
}

func (o *AdmissionOptions) addOwnFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.InitializerConfig, "initializer-config", o.InitializerConfig,
		"A file or folder of InitializerConfigurations. It is reloaded when it changes.")
	flags.DurationVar(&o.InitializerWait, "initializer-wait", o.InitializerWait,
		"How long a write is held for initializers and checks, unless it asks for a ?timeout. It then gets a 504, and what it stored goes on.")
	flags.IntVar(&o.MaxHeldCreates, "max-held-creates", o.MaxHeldCreates,
		"How many writes can be held at once. One more create gets a 429, and nothing is stored, unless another user holds more: then the wait of their newest ends.")
	flags.IntVar(&o.PendingGetStatus, "pending-get-status", o.PendingGetStatus,
		"The status code for a GET of a pending object: 425, which every client takes as an error, or 202, which some take for the object.")
	flags.StringSliceVar(&o.PendingObservers, "pending-observers", o.PendingObservers,
		"Users who always see pending objects, and may drop their finalizers and owner references.")
	flags.DurationVar(&o.HostRequestTimeout, "host-request-timeout", o.HostRequestTimeout,
		"The host cluster's --request-timeout. A write that came through the host is held for less than this.")
	flags.StringSliceVar(&o.warnPlugins, "warn-admission-plugins", o.warnPlugins,
		"Go admission plugins to run without effect. What they would have refused or changed becomes a warning, an audit annotation and a count.")
	flags.AddFlagSet(o.pluginFlags)
}

// Validate checks the options. ApplyTo calls it too.
func (o *AdmissionOptions) Validate() []error {
	if o == nil {
		return nil
	}
	return slices.Concat(o.mistakes, o.validateEdits(), o.validatePlugins(), o.validatePlacements(), o.validateRollout(), o.validateSettings())
}

func (o *AdmissionOptions) validateSettings() (errs []error) {
	if _, err := workload.NewSet(o.shapes...); err != nil {
		errs = append(errs, err)
	}
	if o.InitializerWait <= 0 {
		errs = append(errs, fmt.Errorf("--initializer-wait must be positive, not %v", o.InitializerWait))
	}
	if o.MaxHeldCreates <= 0 {
		errs = append(errs, fmt.Errorf("--max-held-creates must be positive, not %d", o.MaxHeldCreates))
	}
	if o.PendingGetStatus != http.StatusAccepted && o.PendingGetStatus != http.StatusTooEarly {
		errs = append(errs, fmt.Errorf("--pending-get-status must be 202 or 425, not %d", o.PendingGetStatus))
	}
	if o.HostRequestTimeout <= 0 {
		errs = append(errs, fmt.Errorf("--host-request-timeout must be positive, not %v", o.HostRequestTimeout))
	}
	return errs
}
