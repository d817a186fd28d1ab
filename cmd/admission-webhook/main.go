// Command admission-webhook serves the classic admission plugins as webhooks, so that a
// stock cluster can have those that Kubernetes removed.
package main

import (
	"errors"
	"net"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/server"
	genericoptions "k8s.io/apiserver/pkg/server/options"
	"k8s.io/component-base/cli"

	"github.com/vestibule/vestibule/internal/catalog"
	"github.com/vestibule/vestibule/internal/catalog/descriptor"
)

func main() { os.Exit(cli.Run(newCommand())) }

// settings choose and configure the plugins.
type settings struct {
	plugins    []string
	configFile string
	// servable are the plugins that have a webhook, in the recommended order. The registry holds the same.
	servable []descriptor.Descriptor
	registry *admission.Plugins
}

func newCommand() *cobra.Command {
	s := &settings{registry: admission.NewPlugins()}
	root := &cobra.Command{
		Use:               "admission-webhook",
		Short:             "Serve the classic admission plugins as webhooks",
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	flags := root.PersistentFlags()
	for _, plugin := range catalog.Plugins() {
		if !plugin.Rules.Empty() {
			s.servable = append(s.servable, plugin)
			plugin.Register(s.registry, flags)
		}
	}
	flags.StringSliceVar(&s.plugins, "plugins", nil, "The plugins to serve. They run in the recommended order. Any of: "+strings.Join(namesOf(s.servable), ", ")+".")
	flags.StringVar(&s.configFile, "admission-control-config-file", "", "An AdmissionConfiguration with the plugins' sections.")
	root.AddCommand(newServeCommand(s), newManifestsCommand(s))
	return root
}

func newServeCommand(s *settings) *cobra.Command {
	var kubeconfig string
	var from callers
	serving := genericoptions.NewSecureServingOptions()
	serving.BindAddress, serving.BindPort, serving.Required = net.IPv4(127, 0, 0, 1), 9443, true
	command := &cobra.Command{
		Use:   "serve",
		Short: "Answer admission reviews",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			if pair := serving.ServerCert.CertKey; pair.CertFile == "" || pair.KeyFile == "" {
				return errors.New("set --tls-cert-file and --tls-private-key-file")
			}
			if err := errors.Join(serving.Validate()...); err != nil {
				return err
			}
			return serve(server.SetupSignalContext(), s, kubeconfig, serving, from)
		},
	}
	flags := command.Flags()
	flags.StringVar(&kubeconfig, "kubeconfig", "", "The cluster whose requests are admitted. The default is the one that this runs in.")
	from.addFlags(flags)
	serving.AddFlags(flags)
	// No certificate is ever generated: the cluster would not trust it.
	flags.Lookup("cert-dir").Hidden = true
	flags.Lookup("tls-cert-file").Usage = "The serving certificate, which is reloaded when it changes. Required."
	return command
}
