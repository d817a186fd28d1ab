// Command load measures Vestibule against kube-apiserver 1.9 and 1.34, and prints a Markdown table.
// It needs Linux, and the programs that package cluster finds. docs/reference/performance.md has the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/vestibule/vestibule/test/internal/cluster"
)

// bench holds the flags, and what has been measured.
type bench struct {
	rounds   int
	length   time.Duration
	clients  []int
	shrink   int
	profiles string
	dir      string

	results []*result
}

// A row is one or more lines of the table.
type row struct {
	name    string
	measure func(*bench, context.Context) error
}

var rows = []row{
	{"overhead", creates("Not gated, against no gate and filter", vestibule("shipped", 0, nil), withoutGate)},
	{"plain", creates("Not gated, against 1.34", vestibule("shipped", 0, nil), withWebhooks(0))},
	{"one", creates("1 external initializer, against 1.9.8", vestibule("shipped", 1, runControllers), original(1))},
	{"three", creates("3 external initializers, against 1.9.8", vestibule("shipped", 3, runControllers), original(3))},
	{"runner", creates("3 external on the runner, against 1.9.8", vestibule("shipped", 3, runRunners), original(3))},
	{"runner-one", creates("1 external on the runner, against 1.9.8", vestibule("shipped", 1, runRunners), original(1))},
	{"quick", creates("3 quick webhook initializers, against 1.9.8", quickWebhooks(vestibule("shipped", 0, nil)), original(3))},
	{"quick-etcd", creates("3 quick webhooks, external etcd, against 1.9.8", quickWebhooks(withExternalEtcd), original(3))},
	{"quick-checks", (*bench).quickChecks},
	{"quick-compiled-in", creates("3 quick compiled in, against 3 webhooks on 1.34", quickCompiledIn, withWebhooks(3))},
	{"host", (*bench).behindHost},
	{"kube-apiserver", creates("Not gated, our kube-apiserver against upstream's", built(cluster.GatedAPIServer), built(cluster.UpstreamAPIServer))},
	{"compiled-in", creates("3 compiled in, against 3 webhooks on 1.34", vestibule("compiled-in", 3, nil), withWebhooks(3))},
	{"unchecked", (*bench).unchecked},
	{"no-rule", (*bench).noRule},
	{"list", (*bench).lists},
	{"held", (*bench).held},
	{"held-updates", (*bench).heldUpdates},
	{"idle", (*bench).idle},
	{"pending", (*bench).pending},
	{"collector", (*bench).collector},
	{"plugins", (*bench).plugins},
}

func main() {
	log.SetFlags(log.Ltime)
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	var names []string
	for _, r := range rows {
		names = append(names, r.name)
	}
	b := &bench{clients: []int{1, 32}}
	chosen := flag.String("rows", strings.Join(names, ","), "the rows to measure")
	only := flag.Int("clients", 0, "how many writes are made at once (default 1, and then 32)")
	chart := flag.String("chart", "", "an SVG file to draw the rates in")
	flag.IntVar(&b.rounds, "rounds", 9, "how many times each side is measured")
	flag.IntVar(&b.shrink, "shrink", 1, "divides the number of objects in the rows list, held, held-updates and idle, for a trial")
	flag.DurationVar(&b.length, "length", time.Second, "how long a round lasts")
	flag.StringVar(&b.profiles, "profiles", "", "a folder for profiles of our server, which are taken apart from the rounds")
	flag.Parse()
	if flag.NArg() > 0 || b.rounds < 1 || b.length <= 0 || *only < 0 || b.shrink < 1 || b.shrink > 1000 {
		return errors.New("-rounds, -length and -clients must be positive, -shrink from 1 to 1000, and there are no arguments; see -help")
	}
	for _, name := range []string{"GOGC", "GOMEMLIMIT"} {
		if value := os.Getenv(name); value != "" {
			log.Printf("every server inherits %s=%s, so none runs as shipped", name, value)
		}
	}
	if *only > 0 {
		b.clients = []int{*only}
	}
	var selected []row
	for name := range strings.SplitSeq(*chosen, ",") {
		i := slices.Index(names, strings.TrimSpace(name))
		if i < 0 {
			return fmt.Errorf("there is no row %q; the rows are %s", name, strings.Join(names, ", "))
		}
		selected = append(selected, rows[i])
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	err := b.measure(ctx, selected)
	printTable(os.Stdout, b.results)
	if *chart != "" && err == nil {
		err = os.WriteFile(*chart, drawChart(b.results), 0o644)
	}
	return err
}

// measure goes on after a row that fails, and returns the errors of all.
func (b *bench) measure(ctx context.Context, selected []row) error {
	var errs []error
	for _, r := range selected {
		log.Print("measuring ", r.name)
		var err error
		if b.dir, err = scratchDir(); err != nil {
			return err
		}
		if err := errors.Join(r.measure(b, ctx), os.RemoveAll(b.dir)); err != nil {
			errs = append(errs, fmt.Errorf("row %s: %w", r.name, err))
		}
		if ctx.Err() != nil {
			break
		}
	}
	return errors.Join(errs...)
}

// interleave calls each side once in every round. They take turns to go first, so that drift favours neither.
func (b *bench) interleave(measure func(side int) error) error {
	for round := range b.rounds {
		for turn := range 2 {
			if err := measure((round + turn) % 2); err != nil {
				return err
			}
		}
	}
	return nil
}
