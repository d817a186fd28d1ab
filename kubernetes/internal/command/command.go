// Package command builds kube-apiserver from upstream's options and configs, with the gate added between them.
package command

import (
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/flagz"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	cliflag "k8s.io/component-base/cli/flag"
	"k8s.io/component-base/cli/globalflag"
	"k8s.io/component-base/compatibility"
	"k8s.io/component-base/featuregate"
	"k8s.io/component-base/logs"
	logsapi "k8s.io/component-base/logs/api/v1"
	"k8s.io/component-base/term"
	"k8s.io/component-base/version"
	"k8s.io/component-base/version/verflag"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/cmd/kube-apiserver/app"
	kubeoptions "k8s.io/kubernetes/cmd/kube-apiserver/app/options"

	"github.com/vestibule/vestibule/options"
)

const name = "kube-apiserver"

// New returns the command. Upstream's own keeps its options to itself, so that nothing can be added to them.
func New() *cobra.Command {
	o := kubeoptions.NewServerRunOptions()
	sections := o.Flags()
	gate := options.AddTo(o.Admission.GenericAdmission, sections.FlagSet("vestibule"))
	verflag.AddFlags(sections.FlagSet("global"))
	globalflag.AddGlobalFlags(sections.FlagSet("global"), name, logs.SkipLoggingConfigurationFlags())
	o.Flagz = flagz.NamedFlagSetsReader{FlagSets: sections}

	cmd := &cobra.Command{
		Use:          name,
		Long:         "The Kubernetes API server, with Vestibule's initializers and checks. It gates nothing until an InitializerConfiguration says so.",
		Args:         noArguments,
		SilenceUsage: true,
		// This runs before logging is set up, which reads the feature gates.
		PersistentPreRunE: func(*cobra.Command, []string) error { return o.GenericServerRunOptions.ComponentGlobalsRegistry.Set() },
		RunE: func(cmd *cobra.Command, _ []string) error {
			verflag.PrintAndExitIfRequested()
			ctx := server.SetupSignalContext()
			completed, err := complete(ctx, cmd, o)
			if err != nil {
				return err
			}
			return run(ctx, completed, gate)
		},
	}
	for _, flags := range sections.FlagSets {
		cmd.Flags().AddFlagSet(flags)
	}
	width, _, _ := term.TerminalSize(cmd.OutOrStdout())
	cliflag.SetUsageAndHelpFunc(cmd, sections, width)
	return cmd
}

// noArguments allows empty ones, which a template for a static pod may leave.
func noArguments(cmd *cobra.Command, args []string) error {
	return cobra.NoArgs(cmd, slices.DeleteFunc(args, func(arg string) bool { return arg == "" }))
}

// complete sets up logs and metrics, and fills in and checks the options.
func complete(ctx context.Context, cmd *cobra.Command, o *kubeoptions.ServerRunOptions) (completed kubeoptions.CompletedOptions, err error) {
	components := o.GenericServerRunOptions.ComponentGlobalsRegistry
	features := components.FeatureGateFor(compatibility.DefaultKubeComponent)
	if err := logsapi.ValidateAndApply(o.Logs, features); err != nil {
		return completed, err
	}
	rest.SetDefaultWarningHandler(rest.NoWarnings{}) // The server would log its warnings to itself.
	cliflag.PrintFlags(cmd.Flags())
	klog.Background().Info("Starting with Vestibule", "version", version.Get().GitVersion)

	if completed, err = o.Complete(ctx); err != nil {
		return completed, err
	}
	if err := errors.Join(completed.Validate()...); err != nil {
		return completed, err
	}
	features.(featuregate.MutableFeatureGate).AddMetrics()
	components.AddMetrics()
	completed.InformerName, err = cache.NewInformerName(name)
	return completed, err
}

func run(ctx context.Context, o kubeoptions.CompletedOptions, gate *options.Gate) error {
	config, err := app.NewConfig(o)
	if err != nil {
		return err
	}
	if err := install(gate, config); err != nil {
		return err
	}
	completed, err := config.Complete()
	if err != nil {
		return err
	}
	chain, err := app.CreateServerChain(completed)
	if err != nil {
		return err
	}
	prepared, err := chain.PrepareRun()
	if err != nil {
		return err
	}
	return prepared.Run(ctx)
}
