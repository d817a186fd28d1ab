package main

import (
	"context"
	"fmt"
	"maps"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/vestibule/vestibule/test/internal/cluster"
)

// benchmark is what the rounds of one Go benchmark gave.
type benchmark struct {
	nanoseconds series
	allocations string
}

var benchmarkLine = regexp.MustCompile(`(?m)^Benchmark\w+/(\S+)\s+\d+\s+(\S+) ns/op.*\s(\d+) allocs/op`)

// goBenchmarks runs a package's matching benchmarks once in every round, and returns them by their names after the first slash.
func (b *bench) goBenchmarks(ctx context.Context, pkg, pattern string) (map[string]benchmark, error) {
	root, err := cluster.ModuleRoot(ctx)
	if err != nil {
		return nil, err
	}
	run := func(program string, args ...string) (string, error) {
		cmd := exec.CommandContext(ctx, program, args...)
		cmd.Dir = filepath.Join(root, pkg)
		out, err := cmd.CombinedOutput()
		if err != nil {
			err = fmt.Errorf("%s: %w\n%s", cmd, err, out)
		}
		return string(out), err
	}
	program := filepath.Join(b.dir, "benchmarks")
	if _, err := run("go", "test", "-vet=off", "-c", "-o", program); err != nil {
		return nil, err
	}
	found := map[string]benchmark{}
	for range b.rounds {
		out, err := run(program, "-test.run=^$", "-test.bench="+pattern, "-test.benchmem", "-test.cpu=1", "-test.benchtime="+(b.length/10).String())
		if err != nil {
			return nil, err
		}
		for _, line := range benchmarkLine.FindAllStringSubmatch(out, -1) {
			nanoseconds, err := strconv.ParseFloat(line[2], 64)
			if err != nil {
				return nil, err
			}
			found[line[1]] = benchmark{append(found[line[1]].nanoseconds, nanoseconds), line[3]}
		}
	}
	return found, nil
}

func (b *bench) compareBenchmarks(work string, ours, peer benchmark) error {
	if len(ours.nanoseconds) != b.rounds || len(peer.nanoseconds) != b.rounds {
		return fmt.Errorf("%s: a benchmark did not report in every round", work)
	}
	b.results = append(b.results, &result{
		work: work, unit: " ns", samples: [2]series{ours.nanoseconds, peer.nanoseconds},
		note: fmt.Sprintf("%s allocations against %s", ours.allocations, peer.allocations),
	})
	return nil
}

// noRule times the matching of a create whose resource no rule names.
func (b *bench) noRule(ctx context.Context) error {
	found, err := b.goBenchmarks(ctx, "internal/configuration", "^BenchmarkMatch$/ungated")
	if err != nil {
		return err
	}
	const name = "resource=ungated/initializers="
	return b.compareBenchmarks("No rule matches: 1,000 initializers, against 1", found[name+"1000"], found[name+"1"])
}

// plugins times each pod plugin, and pod-security-admission's restricted level, on the same pod.
func (b *bench) plugins(ctx context.Context) error {
	found, err := b.goBenchmarks(ctx, "plugin", "^BenchmarkPod$")
	if err != nil {
		return err
	}
	const peer = "PodSecurity"
	for _, name := range slices.Sorted(maps.Keys(found)) {
		if !strings.HasPrefix(name, peer) {
			if err := b.compareBenchmarks(name+", against "+peer, found[name], found[peer]); err != nil {
				return err
			}
		}
	}
	return nil
}
