package kubectl

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/util/retry"

	"github.com/vestibule/vestibule/initialization"
)

// answerOptions are those of approve and reject.
type answerOptions struct {
	*program
	step, digest, dryRun, reason string
	rejects, override            bool
}

func (o *answerOptions) command(cmd *cobra.Command) *cobra.Command {
	cmd.PreRunE = o.validate
	cmd.Flags().StringVar(&o.step, "step", "", "The check to answer; or do nothing unless it is this initializer's turn")
	cmd.Flags().StringVar(&o.digest, "digest", "", "Do nothing unless the object, its content and its step or change are those for which describe printed this digest")
	cmd.Flags().StringVar(&o.dryRun, "dry-run", "none", `"none", or "server" to find out whether the answer would be taken, and store nothing`)
	cmd.Flags().Lookup("dry-run").NoOptDefVal = "server"
	completeFlag(cmd, "step", o.completion(completeStep))
	completeFlag(cmd, "dry-run", cobra.FixedCompletions([]string{"none", "server"}, cobra.ShellCompDirectiveNoFileComp))
	return o.objectCommand(cmd, o.run)
}

func (o *answerOptions) validate(cmd *cobra.Command, _ []string) error {
	if o.rejects && strings.TrimSpace(o.reason) == "" {
		return errors.New("give a --reason, which the requester is told")
	}
	if o.override && strings.TrimSpace(o.reason) == "" {
		return errors.New("give a --reason, which is recorded with the override")
	}
	if o.dryRun != "none" && o.dryRun != "server" {
		return fmt.Errorf(`--dry-run is %q: give "none" or "server"`, o.dryRun)
	}
	if cmd.Flags().Changed("step") && o.step == "" { // an unset shell variable must not lift the guard
		return errors.New("--step is empty: give the name of an initializer or a check")
	}
	if cmd.Flags().Changed("digest") && o.digest == "" {
		return errors.New("--digest is empty: give the one that describe printed")
	}
	return nil
}

func (p *program) approveCommand() *cobra.Command {
	o := &answerOptions{program: p}
	cmd := &cobra.Command{
		Use:   "approve TYPE/NAME",
		Short: "Pass a check, or finish the step of an initializer",
		Long: `Pass a check of a new object or a staged change, or finish the step of an initializer.

A check is passed only for content that you have seen. This prints the object or the
diff, and asks. Without a terminal it needs the --digest that describe prints.`,
		Example: `  kubectl vestibule approve workload/web --reason="ticket 4711"
  kubectl vestibule describe workload/web
  kubectl vestibule approve workload/web --digest=DIGEST`,
	}
	cmd.Flags().StringVar(&o.reason, "reason", "", "Why the check is passed, for the object's record")
	cmd.Flags().BoolVar(&o.override, "override", false, "Pass a check in place of its answerers. It takes the group system:masters and a --reason, and is recorded")
	return o.command(cmd)
}

func (p *program) rejectCommand() *cobra.Command {
	o := &answerOptions{program: p, rejects: true}
	cmd := &cobra.Command{
		Use:     "reject TYPE/NAME --reason=TEXT",
		Short:   "Refuse a staged change, or a new object, which the server then deletes",
		Example: `  kubectl vestibule reject workload/web --step=approval.example.com --reason="no change ticket"`,
	}
	cmd.Flags().StringVar(&o.reason, "reason", "", "What the requester is told (required)")
	return o.command(cmd)
}

// run tries again after a conflict only if there is a digest to check.
// Otherwise the answer could go to a step that the user has not seen.
func (o *answerOptions) run(ctx context.Context, c *cluster, t target) error {
	retriable := func(err error) bool { return o.digest != "" && apierrors.IsConflict(err) }
	return retry.OnError(retry.DefaultRetry, retriable, func() error {
		d, err := inspect(ctx, c.config, t)
		switch {
		case err != nil:
			return err
		case d.atChecks():
			return o.answerCheck(ctx, c, d.summary)
		}
		return o.answerInitializer(ctx, c, t, d)
	})
}

func mismatch(t target) error {
	return fmt.Errorf("%s does not match --digest: it was replaced or edited, or has another step or change; nothing was changed, so describe it again", t)
}

// answerInitializer edits the state for the step at the head, and writes only that. The token in it
// ties the answer to this step of this object, and the resource version to this content.
func (o *answerOptions) answerInitializer(ctx context.Context, c *cluster, t target, before description) (err error) {
	step := before.Initializer
	switch {
	case before.Phase == phaseRevealed:
		return before.nothingStaged()
	case before.Phase != phasePending:
		return before.err()
	case o.step != "" && o.step != step:
		return fmt.Errorf("%s waits for %s, not %s; nothing was changed", t, step, o.step)
	case o.digest != "" && o.digest != before.Digest:
		return mismatch(t)
	case o.override:
		return fmt.Errorf("%s waits for initializer %s, and --override is for checks; nothing was changed", t, step)
	case o.reason != "" && !o.rejects:
		printLine(o.ErrOut, "Warning: %s is an initializer, so the --reason is not recorded", step)
	}
	obj := before.object
	if !o.rejects {
		err = initialization.Complete(obj, step)
	} else {
		err = initialization.Reject(obj, step, errors.New(o.reason))
	}
	if err != nil {
		return err
	}
	written := metav1.ObjectMeta{Annotations: map[string]string{initialization.Annotation: obj.Annotations[initialization.Annotation]}}
	if o.digest != "" {
		written.ResourceVersion = obj.ResourceVersion
	}
	patch, err := json.Marshal(map[string]metav1.ObjectMeta{"metadata": written})
	if err != nil {
		return err
	}
	writer, err := metadata.NewForConfig(initialization.OptIn(c.config))
	if err != nil {
		return err
	}
	options := metav1.PatchOptions{FieldManager: ownManager}
	if o.dryRun == "server" {
		options.DryRun = []string{metav1.DryRunAll}
	}
	if obj, err = t.in(writer).Patch(ctx, t.name, types.MergePatchType, patch, options); err != nil {
		return err
	}
	return o.print(step, summarize(t.resource, obj))
}

func (o *answerOptions) print(step string, s summary) error {
	outcome := "approved; now waits for " + s.step()
	switch {
	case o.rejects:
		outcome = "rejected"
	case s.Phase == phaseRevealed:
		outcome = "approved; revealed"
	case s.Phase != phasePending:
		return s.err()
	}
	if o.format != "" {
		return printData(o.Out, o.format, s)
	}
	if o.dryRun == "server" {
		outcome += " (server dry run)"
	}
	printLine(o.Out, "%s: %s %s", s.target, step, outcome)
	return nil
}
