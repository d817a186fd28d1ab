// Command vestibule is a control plane for custom resources, with admission and initializers, that needs no cluster.
package main

import (
	"fmt"
	"os"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/component-base/cli"
)

func main() {
	cmd := &cobra.Command{
		Use:          "vestibule",
		Short:        "A Kubernetes-style control plane for custom resources",
		Version:      version(),
		SilenceUsage: true,
	}
	cmd.Flags().Bool("version", false, "Print the version.") // Cobra's own would take -v, which sets the log level.
	cmd.AddCommand(newServe())
	cmd.SetContext(server.SetupSignalContext())
	os.Exit(cli.Run(cmd))
}

// version is what the go command recorded: a release's tag, or the time and hash of a commit.
func version() string {
	own, libraries := "unknown", "unknown"
	if info, ok := debug.ReadBuildInfo(); ok {
		own = info.Main.Version
		for _, module := range info.Deps {
			if module.Path == "k8s.io/apiserver" {
				libraries = module.Version
			}
		}
	}
	return fmt.Sprintf("%s, with k8s.io/apiserver %s and %s", own, libraries, runtime.Version())
}
