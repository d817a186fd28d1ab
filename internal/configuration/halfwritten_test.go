package configuration

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/vestibule/vestibule/internal/testkit"
)

const noSteps = "apiVersion: vestibule.dev/v1alpha1\nkind: InitializerConfiguration\nmetadata: {name: c}\ninitializers: []\n"

func TestStartNeedsAFileThatSaysSomething(t *testing.T) {
	for name, c := range map[string]struct {
		files map[string]string
		want  string
	}{
		"empty":             {map[string]string{"gate.yaml": ""}, "initializers: []"},
		"blank":             {map[string]string{"gate.yaml": "\ufeff\r\n---\r\n"}, "initializers: []"},
		"only its heading":  {map[string]string{"gate.yaml": "# Our gates.\n"}, "initializers: []"},
		"one of two empty":  {map[string]string{"a.yaml": document("c", "a "+onAll), "gate.yaml": ""}, "gate.yaml"},
		"cut before a step": {map[string]string{"gate.yaml": document("c")}, "initializers: []"},
		"a cut list":        {map[string]string{"gate.yaml": "apiVersion: v1\nkind: List\nitems:\n"}, "initializers: []"},
		"a wrong extension": {map[string]string{"gate.yaml.txt": document("c", "a "+onAll)}, "gate.yaml.txt"},
		"an empty folder":   {nil, "no .yaml"},
		"no steps":          {map[string]string{"gate.yaml": noSteps}, ""},
		"no items":          {map[string]string{"gate.yaml": "apiVersion: v1\nkind: List\nitems: []\n"}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			for name, content := range c.files {
				write(t, filepath.Join(dir, name), content)
			}
			_, err := NewStore(Options{Path: dir})
			if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v, want %q", err, c.want)
			}
		})
	}
}

// This test reads a metric of the process, so it is not parallel.
func TestHalfWrittenFileRemovesNoStep(t *testing.T) {
	const rules = "  rules:\n  - apiGroups: ['*']\n    apiVersions: ['*']\n    resources:\n    - jobs\n    - workloads\n"
	whole := "# Our gates.\n" + document("c", "a "+onAll) + "- name: b.example.com\n" + rules + "  subjects: [{kind: User, name: bob}]\n  timeoutSeconds: 120\n"
	edited := strings.Replace(whole, "Our", "The", 1)
	before := func(text, mark string) string { return strings.SplitN(text, mark, 2)[0] }
	path := write(t, filepath.Join(t.TempDir(), "c.yaml"), whole)
	s := run(t, newStore(t, Options{Path: path}))
	for _, half := range []string{before(edited, "- name: b"), before(edited, "    - workloads"), before(edited, "  subjects"), before(whole, "0\n"), before(whole, "apiVersion")} {
		write(t, path, half)
		testkit.Eventually(t, func() error {
			testkit.Must(t, gates(t, s, "a,b")())
			return filesLoaded(0)()
		})
		write(t, path, whole)
		testkit.Eventually(t, filesLoaded(1))
	}

	write(t, path, document("c", "a "+onAll)+"...\n")
	testkit.Eventually(t, gates(t, s, "a"))
	write(t, path, document("c", "a timeoutSeconds: 5, "+onAll, "c "+onAll))
	testkit.Eventually(t, gates(t, s, "a,c"))
	testkit.Must(t, os.Rename(write(t, path+".new", document("c", "c "+onAll)), path))
	testkit.Eventually(t, gates(t, s, "c"))
	write(t, path, noSteps)
	testkit.Eventually(t, gates(t, s, ""))
}
