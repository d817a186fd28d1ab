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
		Short: "Wait until an object is revealed",
		Long: `Wait until an object is revealed, showing its progress on standard error.

Exits with 0 once it is revealed, 2 if it fails or is deleted, and 3 after --timeout.`,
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
		last, err := p.await(ctx, c, l, summarize(t.resource, &l.list.Items[0]), newProgress(p.ErrOut))
		if err != nil {
			return err
		}
		if p.format != "" {
			if err := printData(p.Out, p.format, last); err != nil {
				return err
			}
		} else if last.Phase == phaseRevealed {
			printLine(p.Out, "%s revealed", t)
		}
		if last.Phase == phasePending {
			return exitStatus{fmt.Errorf("%s still waits for %s after %s", t, last.step(), timeout), exitTimedOut}
		}
		return last.err()
	})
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

// await follows current, the one object of a listing, until it is no longer pending or ctx's deadline has come.
func (p *program) await(ctx context.Context, c *cluster, l listing, current summary, progress *progress) (summary, error) {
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
	for current.Phase == phasePending {
		progress.show(current, p.clock.Now())
		select {
		case ch := <-changes:
			switch {
			case ch.UID != current.UID:
				current = current.removed()
			case ch.left:
				current = ch.removed()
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
