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
		Short: "Show an object's steps and content, and what holds it up",
		Long: `Show a pending object's steps: done, running and to come. Then show its content,
with a digest that binds approve or reject to what you have read.

It also checks whether you may take the running step. To check an initializer's
access instead, add --as with the user that it runs as. If that user may not get
the object, it is read with your own credentials.`,
		Example: "  kubectl vestibule describe workload/web\n  kubectl vestibule describe workload/web --as=system:serviceaccount:security:scanner",
	}, func(ctx context.Context, c *cluster, t target) error {
		d, err := c.getToDescribe(ctx, t)
		if err != nil {
			return notFound(err)
		}
		if d.Phase == phasePending {
			if d.Access, err = c.access(ctx, t, d.State.Pending[0]); err != nil {
				printLine(p.ErrOut, "Warning: cannot check your access: %v", err)
			}
		}
		if p.format != "" {
			return printData(p.Out, p.format, d)
		}
		return d.print(p.Out, p.clock.Now())
	})
}

func (d description) print(w io.Writer, now time.Time) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	printRow(table, "Name:", d.target.String())
	if d.Namespace != "" {
		printRow(table, "Namespace:", d.Namespace)
	}
	printRow(table, "Created:", fmt.Sprintf("%s (%s ago)", d.Created.UTC().Format(time.RFC3339), span(now.Sub(d.Created.Time))))
	if d.State != nil {
		printRow(table, "Creator:", d.creator())
	}
	printRow(table, "Status:", string(d.Phase))
	if d.Message != "" {
		printRow(table, "Message:", d.Message)
	}
	if d.State != nil {
		printRow(table, "Steps:")
		d.printSteps(table, now)
	}
	printRow(table, "Diagnosis:")
	for _, finding := range d.diagnose(now) {
		printRow(table, "  "+finding)
	}
	if err := table.Flush(); err != nil {
		return err
	}
	return d.content.print(w)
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
		onTimeout := "fail"
		if step.FailurePolicy == registrationv1.Ignore {
			onTimeout = "skip"
		}
		printRow(w, name(d.Step+i, step.Name), state, timing, onTimeout, cmp.Or(rules.ListSubjects(step), "any"))
	}
}

func (d description) diagnose(now time.Time) []string {
	switch d.Phase {
	case phaseRevealed:
		return []string{"It waits for nothing. A revealed object keeps no record of its steps."}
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
