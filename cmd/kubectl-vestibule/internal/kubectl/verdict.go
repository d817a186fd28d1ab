package kubectl

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/gate/rules"
)

// answerCheck shows the content of one review, and answers that review.
func (o *answerOptions) answerCheck(ctx context.Context, c *cluster, s summary) error {
	who, err := c.self(ctx)
	if err != nil {
		return err
	}
	check, err := o.choose(s, func(check initialization.Check) string { return s.obstacle(check, who, o.rejects, o.override) })
	if err != nil {
		return err
	}
	r, err := c.review(ctx, s.target, check)
	if err != nil {
		return err
	}
	shown, err := r.content(s)
	switch {
	case err != nil:
		return err
	case o.digest != "" && o.digest != shown.Digest || r.after.GetUID() != s.UID:
		return mismatch(s.target)
	case !o.rejects:
		if err := o.show(r, shown, check); err != nil {
			return err
		}
	}
	if o.dryRun == "server" {
		return o.rehearse(ctx, c, s, check)
	}
	if err := c.respond(ctx, r, check, !o.rejects, o.override, o.reason); apierrors.IsConflict(err) {
		return fmt.Errorf("%s has moved on since it was read, so the answer counts for nothing: %w", s.target, err)
	} else if err != nil {
		return err
	}
	return o.printVerdict(ctx, c, s, check)
}

// choose returns the check that --step names, or else the only one that the user may answer.
func (o *answerOptions) choose(s summary, obstacle func(initialization.Check) string) (string, error) {
	var open, passed, obstacles []string
	for _, check := range s.checks() {
		switch why := obstacle(check); {
		case o.step != "" && o.step != check.Name:
		case why != "":
			obstacles = append(obstacles, why)
		case check.Verdict == "":
			open = append(open, check.Name)
		default:
			passed = append(passed, check.Name)
		}
	}
	if len(open) == 0 {
		open = passed
	}
	switch {
	case len(open) == 1:
		return open[0], nil
	case len(open) > 1:
		return "", fmt.Errorf("%s has several checks that you may answer; name one with --step: %s", s.target, strings.Join(open, ", "))
	case len(obstacles) == 0:
		return "", fmt.Errorf("%s waits for %s, not %s; nothing was changed", s.target, s.awaited(), o.step)
	case s.passed() && !o.rejects:
		return "", fmt.Errorf("the change to %s has passed its checks; to make it take effect, run: kubectl vestibule resend %s", s.target, s.target.arguments())
	}
	return "", fmt.Errorf("%s: %s", s.target, strings.Join(slices.Compact(obstacles), "; "))
}

// show prints what is to be approved. It returns nil only if the user has seen that, here or in describe.
func (o *answerOptions) show(r *review, shown content, check string) error {
	verb := "create"
	if shown.OldObject != nil {
		verb = "change"
	}
	printLine(o.ErrOut, "User %q asks to %s %s.", r.UserInfo.Username, verb, r.target.arguments())
	if err := shown.print(o.ErrOut); err != nil || o.digest != "" || o.dryRun == "server" {
		return err
	}
	if !o.interactive {
		return fmt.Errorf("nothing was approved, since there is no terminal on which to ask; to approve the content above and no other, add --digest=%s", shown.Digest)
	}
	_, _ = fmt.Fprintf(o.ErrOut, "Pass check %q for this? [y/N] ", check)
	line, _ := bufio.NewReader(o.In).ReadString('\n') // The end of the input is a no.
	if reply := strings.ToLower(strings.TrimSpace(line)); reply != "y" && reply != "yes" {
		return errors.New("nothing was approved")
	}
	return nil
}

// rehearse stands in for the dry run that the subresource lacks.
func (o *answerOptions) rehearse(ctx context.Context, c *cluster, s summary, check string) error {
	missing, err := c.missingVerbs(ctx, s.target, reviewNeeds(s.target))
	switch {
	case err != nil:
		return err
	case len(missing) > 0:
		return fmt.Errorf("you lack a role that grants %s on %s", strings.Join(missing, ", "), s.target.reviews())
	case o.format != "":
		return printData(o.Out, o.format, s)
	}
	printLine(o.Out, "%s: %s would be %s (dry run; no answer was sent)", s.target, check, o.outcome())
	return nil
}

func (o *answerOptions) outcome() string {
	switch {
	case o.rejects:
		return "rejected"
	case o.override:
		return "overridden"
	}
	return "approved"
}

// printVerdict says where the answer has left the create or the change.
func (o *answerOptions) printVerdict(ctx context.Context, c *cluster, before summary, check string) error {
	s, err := c.summary(ctx, before.target)
	switch {
	case apierrors.IsNotFound(err) || err == nil && s.UID != before.UID:
		s = before.removed()
	case err != nil:
		return fmt.Errorf("%s is %s, but %s cannot be read back: %w", check, o.outcome(), before.target, err)
	case before.Phase == phaseStaged:
		s = before.changeIn(s)
	}
	var next string
	switch {
	case o.rejects:
	case s.err() != nil:
		return s.err()
	case s.Phase == phaseChanged:
		next = "; the change has taken effect"
	case s.passed():
		next = "; the change has passed. Unless its request still waits, run: kubectl vestibule resend " + s.target.arguments()
	case before.Phase == phasePending && (s.live() || len(s.openChecks()) == 0):
		next = "; all checks have passed"
	default:
		next = "; now waits for " + rules.Awaited(s.checks())
	}
	if o.format != "" {
		return printData(o.Out, o.format, s)
	}
	printLine(o.Out, "%s: %s %s%s", s.target, check, o.outcome(), next)
	return nil
}
