package manifest

import (
	"runtime"
	"strings"
	"testing"
)

func TestSmallFilesThatExpand(t *testing.T) {
	long := "a: &a " + strings.Repeat("x", 100_000) + "\n"
	for name, c := range map[string]struct{ text, want string }{
		"a long string":      {long + "b: [" + strings.Repeat("*a,", 200) + "]\n", "aliases"},
		"many documents":     {strings.Repeat("---\n"+long+"b: ["+strings.Repeat("*a,", 50)+"]\n", 4), "aliases"},
		"aliases of lists":   {"a: &a [" + strings.Repeat("1,", 1000) + "]\nb: [" + strings.Repeat("*a,", 300) + "]\n", "aliases"},
		"an alias in itself": {"a: &a [*a]\n", "nested"},
		"deep nesting":       {strings.Repeat("{a: ", 3000) + strings.Repeat("}", 3000), "nested"},
	} {
		t.Run(name, func(t *testing.T) {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			_, err := Documents(strings.NewReader(c.text))
			runtime.ReadMemStats(&after)
			if mib := (after.TotalAlloc - before.TotalAlloc) >> 20; err == nil || !strings.Contains(err.Error(), c.want) || mib > 16 {
				t.Errorf("got %v after allocating %d MiB, want %q within 16", err, mib, c.want)
			}
		})
	}
}

func TestAliasesAtTheLimitsOfAConfiguration(t *testing.T) {
	text := "- matchConditions: &all\n" + strings.Repeat("  - {name: size, expression: \"has(object.spec) && object.spec.replicas > 1\"}\n", 64) +
		strings.Repeat("- matchConditions: *all\n", 99)
	documents, err := Documents(strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	if got := strings.Count(string(documents[0]), "replicas"); got != 6400 {
		t.Errorf("got %d conditions, want 6400", got)
	}
}
