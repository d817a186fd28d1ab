package kubectl

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/gate/rules"
)

// description is a summary, the content, and whether the user could move the object on.
type description struct {
	summary
	Access *access `json:"access,omitempty"`
	content
}

func (p *program) describeCommand() *cobra.Command {
	return p.objectCommand(&cobra.Command{
		Use:   "describe TYPE/NAME",
		Short: "Show an object's steps, checks and content, and what holds it up",
		Long: `Show a pending object's steps and checks, or the checks of a staged change. Then show
the content or the diff, with a digest that binds approve or reject to what you have read.
Of a live object, show who passed its checks, and how its last change ended if that failed.

It also checks whether you may answer. To check an initializer's
access instead, add --as with the user that it runs as. If that user may not get
the object, it is read with your own credentials.`,
		Example: "  kubectl vestibule describe workload/web\n  kubectl vestibule describe workload/web --as=system:serviceaccount:security:scanner",
	}, func(ctx context.Context, c *cluster, t target) error {
		d, err := c.getToDescribe(ctx, t)
		if err != nil {
			return notFound(err)
		}
		if d.waits() {
			if d.Access, err = c.access(ctx, d.summary); err != nil {
				printLine(p.ErrOut, "Warning: cannot check your access: %v", err)
			}
		}
		if d.Phase == phaseStaged {
			if d.content, err = c.stagedContent(ctx, d.summary); err != nil {
				printLine(p.ErrOut, "Warning: %v", err)
			}
		}
		if p.format != "" {
			return printData(p.Out, p.format, d)
		}
		return d.print(p.Out, p.clock.Now())
	})
}

func (c *cluster) stagedContent(ctx context.Context, s summary) (content, error) {
	r, err := c.review(ctx, s.target, "")
	switch {
	case apierrors.IsForbidden(err):
		return content{}, fmt.Errorf("the diff is not shown: that takes the verb get on %s", s.target.reviews())
	case err != nil:
		return content{}, fmt.Errorf("the diff is not shown: %w", err)
	}
	return r.content(s)
}

func (d description) print(w io.Writer, now time.Time) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	printRow(table, "Name:", d.target.String())
	if d.Namespace != "" {
		printRow(table, "Namespace:", d.Namespace)
	}
	printRow(table, "Created:", moment(d.Created.Time, now))
	if d.State != nil {
		printRow(table, "Creator:", d.creator())
	}
	printRow(table, "Status:", string(d.Phase))
	if d.Message != "" && !d.atChecks() {
		printRow(table, "Message:", d.Message)
	}
	switch {
	case d.Phase == phaseStaged:
		printRow(table, "Change:", fmt.Sprintf("by %s at %s", d.Change.Requester, moment(d.Change.Started, now)))
	case d.Change != nil:
		printRow(table, "Last change:", fmt.Sprintf("by %s at %s", d.Change.Requester, moment(d.Change.Started, now)))
		printRow(table, "Outcome:", string(d.Change.Outcome)+": "+d.Change.Message)
	case d.State != nil && (len(d.State.Done) > 0 || len(d.State.Checks) == 0):
		printRow(table, "Steps:")
		d.printSteps(table, now)
	}
	if len(d.checks()) > 0 {
		printRow(table, "Checks:")
		d.printChecks(table, now)
	}
	if len(d.Records) > 0 {
		printRow(table, "Record of the live object:")
		d.printRecords(table, now)
	}
	printRow(table, "Diagnosis:")
	for _, finding := range d.diagnose(now) {
		printRow(table, "  "+finding)
	}
	if err := table.Flush(); err != nil || d.Object == nil {
		return err
	}
	if err := d.content.print(w); err != nil {
		return err
	}
	printLine(w, "To answer for this content and no other, give approve or reject --digest=%s", d.Digest)
	return nil
}

func (d description) printSteps(w io.Writer, now time.Time) {
	printRow(w, "  STEP", "STATE", "TIME", "ON TIMEOUT", "SUBJECTS")
	name := func(i int, name string) string { return fmt.Sprintf("  %d/%d %s", i, d.Steps, name) }
	for i, step := range d.State.Done {
		state := "done"
		if step.Skipped {
			state = "skipped"
		}
		printRow(w, name(i+1, step.Name), state, "took "+span(step.Finished.Sub(step.Started)), "-", "-")
	}
	for i, step := range d.State.Pending {
		if step.Name == initialization.ChecksStep {
			printRow(w, name(d.Step+i, "checks"), "see below", "-", "-", "-")
			continue
		}
		state, timing := "to come", "up to "+span(time.Duration(step.TimeoutSeconds)*time.Second)
		switch {
		case d.Phase != phasePending && i == 0:
			state, timing = strings.ToLower(string(d.Phase)), "-"
		case d.Phase != phasePending:
			state, timing = "not run", "-"
		case i == 0:
			state, timing = "running", span(now.Sub(d.State.Started))+" so far, "+d.timeLeft(now)
			if !d.overdue(now) {
				timing += " left"
			}
		}
		printRow(w, name(d.Step+i, step.Name), state, timing, onTimeout(step), cmp.Or(rules.ListSubjects(step), "any"))
	}
}

func onTimeout(step initialization.Step) string {
	if step.FailurePolicy == registrationv1.Ignore {
		return "skip"
	}
	return "fail"
}

func (d description) diagnose(now time.Time) []string {
	switch d.Phase {
	case phaseRevealed:
		if d.Change != nil && d.Change.Outcome == initialization.OutcomeRejected && now.Before(d.Change.Deadline) {
			return []string{fmt.Sprintf("It waits for nothing. For %s the same change is refused again; for a new review, first run: kubectl vestibule withdraw %s",
				timeUntil(d.Change.Deadline, now), d.target.arguments())}
		}
		return []string{"It waits for nothing. A revealed object keeps no record of its initializers."}
	case phaseStaged:
		if d.passed() {
			return []string{fmt.Sprintf("The change has passed. It takes effect if it is sent again within %s: kubectl vestibule resend %s", d.timeLeft(now), d.target.arguments())}
		}
		return append([]string{"The live object stays as it is until the change has passed, and a request asks for it."}, d.Access.checkFindings(d.target)...)
	case phaseUnreadable:
		return []string{"The server leaves an object whose state it cannot read. Delete it and create it again."}
	case phaseFailed, phaseDeleted:
		if len(d.Finalizers) > 0 {
			return []string{"It will never be revealed. Its removal waits for the finalizers " + strings.Join(d.Finalizers, ", ") + "."}
		}
		return []string{"It will never be revealed, and is being removed."}
	}
	var findings []string
	if d.overdue(now) {
		findings = append(findings, "The deadline has passed, and the server should have acted. If this lasts, read the server's log.")
	}
	if d.atChecks() {
		return append(findings, d.Access.checkFindings(d.target)...)
	}
	findings = append(findings, d.Access.findings(d.target, d.State.Pending[0])...)
	switch {
	case d.Access.explainsTheWait():
	case d.Message != "":
		findings = append(findings, d.Initializer+" has seen the object: the message above is its last report.")
	default:
		findings = append(findings,
			fmt.Sprintf("%s has reported nothing in %s.", d.Initializer, span(now.Sub(d.State.Started))),
			fmt.Sprintf("If it is a program, check that it is running and watches the label %s=%s.", initialization.Label, d.Initializer),
			"If it is a person's approval, they answer with 'kubectl vestibule approve' or 'reject'.")
	}
	return findings
}
