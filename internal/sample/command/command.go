// Package command is the command line of the sample server.
package command

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/vestibule/vestibule/internal/sample"
	"github.com/vestibule/vestibule/internal/server/heap"
	"github.com/vestibule/vestibule/options"
	"github.com/vestibule/vestibule/standalone"
)

const (
	standaloneFlag = "standalone"

	description = `Serves workloads.sample.vestibule.dev behind Vestibule's admission chain and initializers.

By default it is an aggregated API server, and needs a host cluster and --etcd-servers.
With --standalone it needs nothing else: it keeps an embedded etcd, a certificate and
admin.kubeconfig in --data-dir. "--standalone --help" lists the flags of that mode.`
)

// New returns the command, set to run with args. It serves until its context ends.
// Each configure function may register plugins and change defaults before the flags are read.
func New(args []string, configure ...func(*options.AdmissionOptions)) *cobra.Command {
	cmd := &cobra.Command{Use: "sample-apiserver", Long: description, Args: cobra.NoArgs, SilenceUsage: true}
	cmd.SetArgs(append([]string{}, args...)) // Given nil, cobra would read os.Args.
	cmd.Flags().Bool(standaloneFlag, false, "Run without a host cluster.")
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		return fmt.Errorf(`%w; the flags depend on the mode, see "--help" and "--standalone --help"`, err)
	})

	var (
		admission *options.AdmissionOptions
		addFlags  func(*pflag.FlagSet)
		run       func(context.Context) error
	)
	if isStandalone(args) {
		o := standalone.NewOptions(sample.API())
		admission, addFlags = o.Admission, o.AddFlags
		run = func(ctx context.Context) error {
			heap.KeepHeadroom()
			return o.Run(ctx)
		}
	} else {
		o := newAggregatedOptions(sample.API())
		admission, addFlags, run = o.admission, o.addFlags, o.run
	}
	sample.ConfigureAdmission(admission)
	for _, f := range configure {
		f(admission)
	}
	addFlags(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return run(cmd.Context()) }
	return cmd
}

// isStandalone reads the one flag that decides which other flags there are, and their defaults.
func isStandalone(args []string) bool {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	flags.SetOutput(io.Discard)
	flags.BoolP("help", "h", false, "")
	on := flags.Bool(standaloneFlag, false, "")
	_ = flags.Parse(args) // The command reports the errors, when it reads them all.
	return *on
}
