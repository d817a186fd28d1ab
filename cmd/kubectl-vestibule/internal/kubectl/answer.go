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
}

func (o *answerOptions) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&o.step, "step", "", "Do nothing unless it is this initializer's turn")
	cmd.Flags().StringVar(&o.digest, "digest", "", "Do nothing unless the object, its content and its step are those for which describe printed this digest")
	cmd.Flags().StringVar(&o.dryRun, "dry-run", "none", `"none", or "server" to have the server check the answer and store nothing`)
	cmd.Flags().Lookup("dry-run").NoOptDefVal = "server"
	completeFlag(cmd, "step", o.completion(completeStep))
	completeFlag(cmd, "dry-run", cobra.FixedCompletions([]string{"none", "server"}, cobra.ShellCompDirectiveNoFileComp))
}

func (o *answerOptions) validate(cmd *cobra.Command, _ []string) error {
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
	cmd := &cobra.Command{
		Use:     "approve TYPE/NAME",
		Short:   "Finish the step that an object waits for",
		Example: "  kubectl vestibule describe workload/web\n  kubectl vestibule approve workload/web --digest=DIGEST",
		PreRunE: o.validate,
	}
	o.addFlags(cmd)
	return p.objectCommand(cmd, func(ctx context.Context, c *cluster, t target) error {
		step, after, err := o.answer(ctx, c, t, initialization.Complete)
		if err != nil {
			return err
		}
		if err := after.err(); err != nil {
			return err
		}
		if after.Phase == phaseRevealed {
			return o.print(after, step+" approved; revealed")
		}
		return o.print(after, step+" approved; now waits for "+after.step())
	})
}

func (p *program) rejectCommand() *cobra.Command {
	o := &answerOptions{program: p}
	var reason string
	cmd := &cobra.Command{
		Use:     "reject TYPE/NAME --reason=TEXT",
		Short:   "Fail the step that an object waits for, so that the server deletes the object",
		Example: `  kubectl vestibule reject workload/web --step=approval.example.com --reason="no change ticket"`,
		PreRunE: func(cmd *cobra.Command, args []string) error {
			if strings.TrimSpace(reason) == "" {
				return errors.New("give a --reason, which the object's creator is told")
			}
			return o.validate(cmd, args)
		},
	}
	o.addFlags(cmd)
	cmd.Flags().StringVar(&reason, "reason", "", "What the object's creator is told (required)")
	return p.objectCommand(cmd, func(ctx context.Context, c *cluster, t target) error {
		step, after, err := o.answer(ctx, c, t, func(obj metav1.Object, step string) error {
			return initialization.Reject(obj, step, errors.New(reason))
		})
		if err != nil {
			return err
		}
		return o.print(after, step+" rejected")
	})
}

// answer tries again after a conflict only if there is a digest to check.
// Otherwise the answer could go to a step that the user has not seen.
func (o *answerOptions) answer(ctx context.Context, c *cluster, t target, edit func(metav1.Object, string) error) (step string, after summary, err error) {
	err = retry.OnError(retry.DefaultRetry, func(err error) bool { return o.digest != "" && apierrors.IsConflict(err) }, func() (err error) {
		step, after, err = o.answerOnce(ctx, c, t, edit)
		return err
	})
	return step, after, err
}

// answerOnce edits the state for the step at the head, and writes only that. The token in it
// ties the answer to this step of this object, and the resource version to this content.
func (o *answerOptions) answerOnce(ctx context.Context, c *cluster, t target, edit func(metav1.Object, string) error) (step string, after summary, err error) {
	before, shown, err := inspect(ctx, c.config, t)
	if err != nil {
		return "", after, err
	}
	switch step = before.Initializer; {
	case before.Phase == phaseRevealed:
		return "", after, fmt.Errorf("%s is not pending", t)
	case before.Phase != phasePending:
		return "", after, before.err()
	case o.step != "" && o.step != step:
		return "", after, fmt.Errorf("%s waits for %s, not %s; nothing was changed", t, step, o.step)
	}
	if o.digest != "" && o.digest != shown.Digest {
		return "", after, fmt.Errorf("%s does not match --digest: it was replaced or edited, or is at another step; nothing was changed, so describe it again", t)
	}
	obj := before.object
	if err := edit(obj, step); err != nil {
		return "", after, err
	}
	written := metav1.ObjectMeta{Annotations: map[string]string{initialization.Annotation: obj.Annotations[initialization.Annotation]}}
	if o.digest != "" {
		written.ResourceVersion = obj.ResourceVersion
	}
	patch, err := json.Marshal(map[string]metav1.ObjectMeta{"metadata": written})
	if err != nil {
		return "", after, err
	}
	writer, err := metadata.NewForConfig(initialization.OptIn(c.config))
	if err != nil {
		return "", after, err
	}
	options := metav1.PatchOptions{FieldManager: "kubectl-vestibule"}
	if o.dryRun == "server" {
		options.DryRun = []string{metav1.DryRunAll}
	}
	if obj, err = t.in(writer).Patch(ctx, t.name, types.MergePatchType, patch, options); err != nil {
		return "", after, err
	}
	return step, summarize(t.resource, obj), nil
}

func (o *answerOptions) print(s summary, outcome string) error {
	if o.format != "" {
		return printData(o.Out, o.format, s)
	}
	if o.dryRun == "server" {
		outcome += " (server dry run)"
	}
	printLine(o.Out, "%s: %s", s.target, outcome)
	return nil
}
