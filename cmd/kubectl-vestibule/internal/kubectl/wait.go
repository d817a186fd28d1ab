package kubectl

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	watchtools "k8s.io/client-go/tools/watch"
)

func (p *program) waitCommand() *cobra.Command {
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:   "wait TYPE/NAME",
		Short: "Wait until an object is revealed, or its staged change takes effect",
		Long: `Wait until an object is revealed or, if it is live, until its staged change takes
effect. Progress goes to standard error. This sends nothing: a change that has passed
waits on until someone sends it again, as "resend --wait" does.

Exits with 0 once it is revealed or changed; 2 if it fails or is deleted, or if its
last change ended without taking effect; and 3 after --timeout.`,
		Example: "  kubectl vestibule wait workload/web --timeout=10m",
		PreRunE: checkTimeout(&timeout),
	}
	cmd.Flags().DurationVar(&timeout, "timeout", 0, "How long to wait; 0 leaves it to the steps' own deadlines")
	return p.objectCommand(cmd, func(ctx context.Context, c *cluster, t target) error {
		l := c.list(ctx, t.resource, t.byName())
		if l.err != nil {
			return l.err
		}
		if len(l.list.Items) == 0 {
			return notFound(apierrors.NewNotFound(t.GroupResource(), t.name))
		}
		ctx, cancel := watchtools.ContextWithOptionalTimeout(ctx, timeout)
		defer cancel()
		s := summarize(t.resource, &l.list.Items[0])
		if s.Change != nil {
			s = s.changeIn(s)
		}
		s, err := p.await(ctx, c, l, s, newProgress(p.ErrOut), summary.waits)
		if err != nil {
			return err
		}
		return p.conclude(s, timeout)
	})
}

// conclude reports how a wait has ended.
func (p *program) conclude(last summary, timeout time.Duration) error {
	switch {
	case p.format != "":
		if err := printData(p.Out, p.format, last); err != nil {
			return err
		}
	case last.Phase == phaseRevealed:
		printLine(p.Out, "%s revealed", last.target)
	case last.Phase == phaseChanged:
		printLine(p.Out, "%s changed", last.target)
	}
	switch {
	case last.Phase == phasePending && !last.atChecks():
		return exitStatus{fmt.Errorf("%s still waits for %s after %s", last.target, last.step(), timeout), exitTimedOut}
	case last.waits():
		return last.stillWaits(fmt.Sprint(" after ", timeout))
	}
	return last.err()
}

func checkTimeout(timeout *time.Duration) func(*cobra.Command, []string) error {
	return func(*cobra.Command, []string) error {
		if *timeout < 0 {
			return errors.New("--timeout is negative")
		}
		return nil
	}
}

// byName selects the target and no other object.
func (t target) byName() metav1.ListOptions {
	return metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", t.name).String()}
}

// awaitPass follows the change that s has until it has passed or ended, or ctx's deadline has come.
func (p *program) awaitPass(ctx context.Context, c *cluster, s summary, progress *progress) (summary, error) {
	l := listing{resource: s.target.resource, options: s.target.byName(), list: &metav1.PartialObjectMetadataList{
		ListMeta: metav1.ListMeta{ResourceVersion: s.object.ResourceVersion}, Items: []metav1.PartialObjectMetadata{*s.object},
	}}
	return p.await(ctx, c, l, s, progress, func(s summary) bool { return s.Phase == phaseStaged && !s.passed() })
}

// await follows current, the one object of a listing, for as long as it waits or until ctx's deadline has come.
func (p *program) await(ctx context.Context, c *cluster, l listing, current summary, progress *progress, waits func(summary) bool) (summary, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	changes, ended := make(chan change), make(chan error, 1)
	go func() {
		ended <- c.follow(ctx, l, func(ch change) {
			select {
			case changes <- ch:
			case <-ctx.Done():
			}
		})
	}()
	defer progress.clear()
	tick := time.NewTicker(time.Second)
	defer tick.Stop()
	for waits(current) {
		progress.show(current, p.clock.Now())
		select {
		case ch := <-changes:
			switch {
			case ch.UID != current.UID:
				current = current.removed()
			case ch.left:
				current = ch.removed()
			case current.Phase == phaseStaged:
				current = current.changeIn(ch.summary)
			case ch.live(): // A change that is staged by now is not what was waited for.
				current = ch.summary
				current.Phase, current.Message = phaseRevealed, ""
			default:
				current = ch.summary
			}
		case err := <-ended:
			if errors.Is(ctx.Err(), context.DeadlineExceeded) {
				err = nil
			}
			return current, err
		case <-tick.C:
		}
	}
	return current, nil
}

// notFound adds the likeliest cause to a 404.
func notFound(err error) error {
	if !apierrors.IsNotFound(err) {
		return err
	}
	return fmt.Errorf("%w; an object that fails or times out is deleted, and the server's log keeps the reason", err)
}
