package docs_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/pflag"

	"github.com/vestibule/vestibule/options"
	"github.com/vestibule/vestibule/standalone"
)

// TestFlags wants every flag of ours in the reference. Those of upstream's that it lists must be right too.
func TestFlags(t *testing.T) {
	all, upstream := pflag.NewFlagSet("", pflag.ContinueOnError), pflag.NewFlagSet("", pflag.ContinueOnError)
	standalone.NewOptions().AddFlags(all)
	o := standalone.NewOptions()
	for _, add := range []func(*pflag.FlagSet){o.Etcd.AddFlags, o.SecureServing.AddFlags, o.ServerRun.AddUniversalFlags, o.Audit.AddFlags, o.Features.AddFlags} {
		add(upstream)
	}

	documented, defaults := map[string]string{}, map[string]string{}
	for _, row := range rows(t, "docs/reference/flags.md", "--") {
		for _, name := range row[0] {
			documented[name] = strings.Join(row[1], ",")
		}
	}
	all.VisitAll(func(flag *pflag.Flag) {
		if _, listed := documented["--"+flag.Name]; listed || upstream.Lookup(flag.Name) == nil {
			defaults["--"+flag.Name] = strings.TrimPrefix(strings.Trim(flag.DefValue, "[]"), "<nil>")
		}
	})
	if diff := cmp.Diff(defaults, documented); diff != "" {
		t.Errorf("flags and their defaults (-code +docs/reference/flags.md):\n%s", diff)
	}
}

// TestMetrics reads the source, since a registry shows a metric with labels only once it has a value.
func TestMetrics(t *testing.T) {
	documented, declared := map[string][]string{}, map[string][]string{}
	for _, row := range rows(t, "docs/reference/metrics.md", "vestibule_") {
		documented[row[0][0]] = row[1]
	}
	for _, name := range files(t, ".go") {
		source := read(t, name)
		if strings.HasSuffix(name, "_test.go") || !strings.Contains(source, `"k8s.io/component-base/metrics"`) {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, source, parser.SkipObjectResolution)
		if err != nil {
			t.Fatal(err)
		}
		for node := range ast.Preorder(file) {
			if call, ok := node.(*ast.CallExpr); ok {
				if name, labels := metricOf(source[call.Pos()-1 : call.End()-1]); name != "" {
					declared[name] = labels
				}
			}
		}
	}
	if diff := cmp.Diff(declared, documented); diff != "" {
		t.Errorf("metrics and their labels (-code +docs/reference/metrics.md):\n%s", diff)
	}
}

var (
	constructor = regexp.MustCompile(`^metrics\.New(Desc|Counter|Gauge|Histogram|Summary)(Vec)?\(`)
	namePart    = regexp.MustCompile(`(?:NewDesc\(|Namespace:|Subsystem:|Name:)\s*"(\w+)"`)
	labelList   = regexp.MustCompile(`\[\]string\{(.*?)\}`)
	quoted      = regexp.MustCompile("[\"`]([^\"`]+)[\"`]")
)

// metricOf returns the metric that the text of a call declares, if any.
func metricOf(call string) (name string, labels []string) {
	if !constructor.MatchString(call) {
		return "", nil
	}
	return strings.Join(matches(namePart, call), "_"), matches(quoted, labelList.FindString(call))
}

func TestPluginOrder(t *testing.T) {
	o, page := options.NewAdmissionOptions(), read(t, "docs/reference/plugins.md")
	classic := func(names []string) []string {
		return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !o.DefaultOffPlugins.Has(name) })
	}
	firstColumn := strings.Join(matches(regexp.MustCompile(`(?m)^\|([^|]*)`), page), " ")
	if diff := cmp.Diff(classic(o.RecommendedPluginOrder), classic(matches(regexp.MustCompile(`(\w+)`), firstColumn))); diff != "" {
		t.Errorf("the order of the plugins (-code +docs/reference/plugins.md):\n%s", diff)
	}
}

// rows returns the code spans in each cell, for the table rows whose first span has the prefix.
func rows(t *testing.T, page, prefix string) (found [][][]string) {
	for line := range strings.Lines(read(t, page)) {
		if strings.HasPrefix(line, "| `"+prefix) {
			var row [][]string
			for cell := range strings.SplitSeq(line[1:], "|") {
				row = append(row, matches(quoted, cell))
			}
			found = append(found, row)
		}
	}
	return found
}
