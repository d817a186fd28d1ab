package kubectl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/cli-runtime/pkg/printers"

	"github.com/vestibule/vestibule/initialization"
)

type pendingOptions struct {
	*program
	allNamespaces, watch, noHeaders bool
}

func (p *program) pendingCommand() *cobra.Command {
	o := &pendingOptions{program: p}
	cmd := &cobra.Command{
		Use:   "pending [TYPE]",
		Short: "List the new objects and the staged changes that wait",
		Long: `List the new objects that wait for an initializer or a check, and the staged changes.

Without TYPE, every resource that you may list is searched, cluster-scoped ones too.`,
		Example:           "  kubectl vestibule pending -A\n  kubectl vestibule pending workloads --watch",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: p.completion(completeTypes),
		RunE:              func(cmd *cobra.Command, args []string) error { return o.run(cmd.Context(), args) },
	}
	cmd.Flags().BoolVarP(&o.allNamespaces, "all-namespaces", "A", false, "Search every namespace")
	cmd.Flags().BoolVarP(&o.watch, "watch", "w", false, "After listing, print each change")
	cmd.Flags().BoolVar(&o.noHeaders, "no-headers", false, "Don't print the table's headers")
	return cmd
}

func (o *pendingOptions) run(ctx context.Context, args []string) error {
	c, err := o.connect()
	if err != nil {
		return err
	}
	if o.allNamespaces {
		c.namespace = metav1.NamespaceAll
	}
	s, err := o.search(ctx, c, args)
	if err != nil {
		return err
	}
	if o.watch {
		for _, failure := range s.failures {
			printLine(o.ErrOut, "Warning: %v", failure)
		}
		return o.follow(ctx, c, s)
	}

	summaries := s.summaries()
	switch {
	case o.format != "":
		err = printData(o.Out, o.format, map[string][]summary{"items": summaries})
	case len(summaries) > 0:
		err = o.printer()(summaries...)
	case o.allNamespaces:
		printLine(o.ErrOut, "No pending objects found.")
	default:
		printLine(o.ErrOut, "No pending objects found in %s namespace.", c.namespace)
	}
	if len(s.failures) > 0 {
		return fmt.Errorf("the list may be incomplete: %w", errors.Join(s.failures...))
	}
	return err
}

func (o *pendingOptions) search(ctx context.Context, c *cluster, args []string) (search, error) {
	if len(args) > 0 {
		r, err := c.resource(args[0])
		if err != nil {
			return search{}, err
		}
		found := c.listWaiting(ctx, r)
		return search{found: found}, found[len(found)-1].err
	}
	s, err := c.searchAll(ctx)
	if err != nil || len(s.forbidden) == 0 {
		return s, err
	}
	where := fmt.Sprintf("in namespace %q", c.namespace)
	if o.allNamespaces {
		where = "across all namespaces"
	}
	if len(s.found) == 0 {
		return s, fmt.Errorf("you may not list any resource %s; name a namespace of yours with -n, or ask for a role with the verb list", where)
	}
	printLine(o.ErrOut, "Warning: not searched, because you may not list them %s: %s", where, s.forbiddenNames())
	return s, nil
}

// printer returns a function that prints objects as they come, in columns that stay aligned.
func (o *pendingOptions) printer() func(...summary) error {
	table := printers.GetNewTabWriter(o.Out)
	row := func(cells ...string) {
		if !o.allNamespaces {
			cells = cells[1:]
		}
		printRow(table, cells...)
	}
	needsHeaders := !o.noHeaders
	return func(summaries ...summary) error {
		now := o.clock.Now()
		for _, s := range summaries {
			if o.format != "" {
				if err := printData(o.Out, o.format, s); err != nil {
					return err
				}
				continue
			}
			if needsHeaders {
				row("NAMESPACE", "NAME", "STEP", "CREATOR", "AGE", "TIME LEFT", "MESSAGE")
				needsHeaders = false
			}
			row(cmp.Or(s.Namespace, "-"), s.target.String(), s.step(), s.creator(), s.age(now), s.timeLeft(now), cmp.Or(s.note(), "-"))
		}
		return table.Flush()
	}
}

// follow prints changes until ctx ends or no resource is left to watch.
func (o *pendingOptions) follow(ctx context.Context, c *cluster, s search) error {
	show := o.printer()
	if err := show(s.summaries()...); err != nil {
		return err
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var output sync.Mutex
	var watches sync.WaitGroup
	watching := len(s.found)
	for _, l := range s.found {
		watches.Go(func() {
			shown := map[types.UID]*initialization.Change{}
			for _, listed := range (search{found: []listing{l}}).summaries() {
				shown[listed.UID] = listed.Change
			}
			err := c.follow(ctx, l, func(ch change) {
				switch {
				case ch.left:
					delete(shown, ch.UID)
					ch.summary = c.whyLeft(ctx, ch.summary)
				case sameChange(shown[ch.UID], ch.Change): // The write was to the live object.
					return
				default:
					shown[ch.UID] = ch.Change
				}
				output.Lock()
				defer output.Unlock()
				if err := show(ch.summary); err != nil {
					stop(err)
				}
			})
			output.Lock()
			defer output.Unlock()
			if watching--; watching == 0 {
				stop(err)
			} else if ctx.Err() == nil && l.options.LabelSelector == initialization.Label {
				printLine(o.ErrOut, "Warning: not watching %s: %v", l.GroupResource(), err)
			}
		})
	}
	watches.Wait()
	if len(s.found) == 0 {
		return errors.New("there is no resource to watch")
	}
	return context.Cause(ctx)
}

func sameChange(a, b *initialization.Change) bool {
	return a != nil && b != nil && a.ID == b.ID && reflect.DeepEqual(a.Checks, b.Checks)
}

// whyLeft finds out why an object left a watch of a label, to which a reveal or the end of a change looks like a deletion.
func (c *cluster) whyLeft(ctx context.Context, last summary) summary {
	if last.Phase == phaseFailed || last.Phase == phaseDeleted {
		last.Phase = phaseDeleted
		return last
	}
	obj, err := c.get(ctx, last.target)
	switch {
	case err == nil && last.Phase == phaseStaged:
		return last.changeIn(summarize(last.target.resource, obj))
	case err == nil && obj.UID == last.UID:
		return summarize(last.target.resource, obj)
	case err == nil || apierrors.IsNotFound(err):
		return last.removed()
	}
	last.Phase, last.Message = phaseGone, "it waits no more, and cannot be read: "+err.Error()
	return last
}
