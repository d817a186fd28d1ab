package kubectl

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/vestibule/vestibule/initialization"
)

func (p *program) withdrawCommand() *cobra.Command {
	return p.objectCommand(&cobra.Command{
		Use:   "withdraw TYPE/NAME",
		Short: "End the change that is staged on an object",
		Long: `End the change that is staged on an object, whoever sent it. The object stays as it is.

After a rejection, this lets the same change be sent for a new review.`,
		Example: "  kubectl vestibule withdraw workload/web",
	}, func(ctx context.Context, c *cluster, t target) error {
		s, err := c.summary(ctx, t)
		switch {
		case err != nil:
			return err
		case !s.live():
			return fmt.Errorf("%s is a new object, not a change; to end its wait, run: kubectl delete %s", t, t.arguments())
		case s.Change == nil || s.Change.Ended() && s.Change.Outcome != initialization.OutcomeRejected:
			return s.nothingStaged()
		}
		if err := c.withdraw(ctx, t); err != nil {
			return err
		}
		if p.format == "" {
			printLine(p.Out, "%s: the change by %s is withdrawn", t, s.Change.Requester)
			return nil
		}
		if s, err = c.summary(ctx, t); err != nil {
			return fmt.Errorf("the change is withdrawn, but %s cannot be read back: %w", t, err)
		}
		return printData(p.Out, p.format, s)
	})
}

// nothingStaged is the error of a command that needs a staged change.
func (s summary) nothingStaged() error {
	if s.Change != nil {
		return fmt.Errorf("%s is not pending, and its last change has ended: %s", s.target, s.Change.Message)
	}
	return fmt.Errorf("%s is not pending, and has no staged change; if one has taken effect, describe shows its record", s.target)
}
