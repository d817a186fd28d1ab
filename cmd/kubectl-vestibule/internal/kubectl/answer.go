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
	step, digest, dryRun string
	// reason is nil for an approval.
	reason *string
}

func (o *answerOptions) command(cmd *cobra.Command) *cobra.Command {
	cmd.PreRunE = o.validate
	cmd.Flags().StringVar(&o.step, "step", "", "Do nothing unless it is this initializer's turn")
	cmd.Flags().StringVar(&o.digest, "digest", "", "Do nothing unless the object, its content and its step are those for which describe printed this digest")
	cmd.Flags().StringVar(&o.dryRun, "dry-run", "none", `"none", or "server" to have the server check the answer and store nothing`)
	cmd.Flags().Lookup("dry-run").NoOptDefVal = "server"
	completeFlag(cmd, "step", o.completion(completeStep))
	completeFlag(cmd, "dry-run", cobra.FixedCompletions([]string{"none", "server"}, cobra.ShellCompDirectiveNoFileComp))
	return o.objectCommand(cmd, o.run)
}

func (o *answerOptions) validate(cmd *cobra.Command, _ []string) error {
	if o.reason != nil && strings.TrimSpace(*o.reason) == "" {
		return errors.New("give a --reason, which the object's creator is told")
	}
	if o.dryRun != "none" && o.dryRun != "server" {
		return fmt.Errorf(`--dry-run is %q: give "none" or "server"`, o.dryRun)
	}
	if cmd.Flags().Changed("step") && o.step == "" { // an unset shell variable must not lift the guard
		return errors.New("--step is empty: give an initializer's name")
	}
	if cmd.Flags().Changed("digest") && o.digest == "" {
		return errors.New("--digest is empty: give the one that describe printed")
	}
	return nil
}

func (p *program) approveCommand() *cobra.Command {
	o := &answerOptions{program: p}
	return o.command(&cobra.Command{
		Use:     "approve TYPE/NAME",
		Short:   "Finish the step that an object waits for",
		Example: "  kubectl vestibule describe workload/web\n  kubectl vestibule approve workload/web --digest=DIGEST",
	})
}

func (p *program) rejectCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "reject TYPE/NAME --reason=TEXT",
		Short:   "Fail the step that an object waits for, so that the server deletes the object",
		Example: `  kubectl vestibule reject workload/web --step=approval.example.com --reason="no change ticket"`,
	}
	o := &answerOptions{program: p, reason: cmd.Flags().String("reason", "", "What the object's creator is told (required)")}
	return o.command(cmd)
}

// run tries again after a conflict only if there is a digest to check.
// Otherwise the answer could go to a step that the user has not seen.
func (o *answerOptions) run(ctx context.Context, c *cluster, t target) error {
	retriable := func(err error) bool { return o.digest != "" && apierrors.IsConflict(err) }
	return retry.OnError(retry.DefaultRetry, retriable, func() error { return o.answer(ctx, c, t) })
}

// answer edits the state for the step at the head, and writes only that. The token in it
// ties the answer to this step of this object, and the resource version to this content.
func (o *answerOptions) answer(ctx context.Context, c *cluster, t target) error {
	before, err := inspect(ctx, c.config, t)
	if err != nil {
		return err
	}
	step := before.Initializer
	switch {
	case before.Phase == phaseRevealed:
		return fmt.Errorf("%s is not pending", t)
	case before.Phase != phasePending:
		return before.err()
	case o.step != "" && o.step != step:
		return fmt.Errorf("%s waits for %s, not %s; nothing was changed", t, step, o.step)
	case o.digest != "" && o.digest != before.Digest:
		return fmt.Errorf("%s does not match --digest: it was replaced or edited, or is at another step; nothing was changed, so describe it again", t)
	}
	obj := before.object
	if o.reason == nil {
		err = initialization.Complete(obj, step)
	} else {
		err = initialization.Reject(obj, step, errors.New(*o.reason))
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
	options := metav1.PatchOptions{FieldManager: "kubectl-vestibule"}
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
	case o.reason != nil:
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
