// Package kubectl implements the commands of "kubectl vestibule".
package kubectl

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/cli-runtime/pkg/printers"
	"k8s.io/utils/clock"
)

// Exit codes, so that a script can tell a verdict from a failure to get one.
const (
	exitError    = 1
	exitRefused  = 2
	exitTimedOut = 3
)

// exitStatus is an error with an exit code of its own.
type exitStatus struct {
	error
	code int
}

func refusedf(format string, args ...any) error {
	return exitStatus{fmt.Errorf(format, args...), exitRefused}
}

// program holds what every command needs.
type program struct {
	genericiooptions.IOStreams
	flags  *genericclioptions.ConfigFlags
	format format
	clock  clock.PassiveClock
	// interactive is set if a person reads standard error, and can reply on standard input.
	interactive bool
}

// Run runs a command line, the program's name first, and returns its exit code.
// Under the name kubectl_complete-vestibule it completes the line instead, as kubectl expects.
func Run(ctx context.Context, args []string, streams genericiooptions.IOStreams) int {
	p := &program{IOStreams: streams, flags: genericclioptions.NewConfigFlags(true), clock: clock.RealClock{}}
	p.interactive = printers.IsTerminal(streams.In) && printers.IsTerminal(streams.ErrOut)
	root := p.command()
	root.SetArgs(args[1:])
	if strings.HasPrefix(filepath.Base(args[0]), "kubectl_complete-") {
		root.SetArgs(append([]string{cobra.ShellCompRequestCmd}, args[1:]...))
	}
	err := root.ExecuteContext(ctx)
	if err == nil {
		return 0
	}
	prefix := "error"
	if reason := apierrors.ReasonForError(err); reason != "" {
		prefix = fmt.Sprintf("Error from server (%s)", reason)
	}
	printLine(p.ErrOut, "%s: %s", prefix, strings.Join(strings.Fields(err.Error()), " "))
	if v, ok := errors.AsType[exitStatus](err); ok {
		return v.code
	}
	return exitError
}

func (p *program) command() *cobra.Command {
	root := &cobra.Command{
		Use:   "kubectl-vestibule",
		Short: "See what waits for initializers and checks, and act on it",
		Long: `See what waits for initializers and checks, and act on it.

Exit codes: 0 success; 1 error; 2 the object or the change failed or is refused; 3 it still waits.`,
		Annotations:   map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl vestibule"},
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetIn(p.In)
	root.SetOut(p.Out)
	root.SetErr(p.ErrOut)
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see '%s --help'", err, cmd.CommandPath())
	})
	p.flags.AddFlags(root.PersistentFlags())
	root.PersistentFlags().VarP(&p.format, "output", "o", "Output format: json or yaml")
	root.AddCommand(p.pendingCommand(), p.describeCommand(), p.approveCommand(), p.rejectCommand(), p.withdrawCommand(), p.resendCommand(),
		p.applyCommand(), p.waitCommand(), p.explainCommand())
	completeFlag(root, "output", cobra.FixedCompletions([]string{formatJSON, formatYAML}, cobra.ShellCompDirectiveNoFileComp))
	completeFlag(root, "namespace", p.completion(completeNamespaces))
	completeFlag(root, "context", p.completeContexts)
	return root
}

// objectCommand makes cmd run on the one object that its arguments name.
func (p *program) objectCommand(cmd *cobra.Command, run func(context.Context, *cluster, target) error) *cobra.Command {
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if _, _, ok := splitTarget(args); !ok {
			return fmt.Errorf("name one object as TYPE/NAME; see '%s --help'", cmd.CommandPath())
		}
		return nil
	}
	cmd.ValidArgsFunction = p.completion(completeObjects)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		c, err := p.connect()
		if err != nil {
			return err
		}
		t, err := c.target(args)
		if err != nil {
			return err
		}
		return run(cmd.Context(), c, t)
	}
	return cmd
}
