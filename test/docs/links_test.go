// Package docs_test holds the manual to the code.
package docs_test

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

var (
	repository = os.DirFS("../..")

	codeBlock   = regexp.MustCompile("(?ms)^```.*?^```$")
	link        = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
)

func TestLinks(t *testing.T) {
	linked := map[string]bool{}
	for _, page := range files(t, ".md") {
		for _, target := range matches(link, prose(t, page)) {
			if strings.Contains(target, "://") {
				continue
			}
			file, anchor, _ := strings.Cut(target, "#")
			if file == "" {
				file = path.Base(page)
			}
			file = path.Join(path.Dir(page), file)
			if _, err := fs.Stat(repository, file); err != nil {
				t.Errorf("%s links to %s: %v", page, target, err)
			} else if anchor != "" && !slices.Contains(anchors(t, file), anchor) {
				t.Errorf("%s links to %s, but that page has only %q", page, target, anchors(t, file))
			}
			linked[file] = linked[file] || page == "docs/README.md"
		}
	}
	for _, page := range files(t, ".md") {
		if strings.HasPrefix(page, "docs/") && page != "docs/README.md" && !linked[page] {
			t.Errorf("docs/README.md does not link to %s", page)
		}
	}
}

func TestPagesThatTheCodeNames(t *testing.T) {
	mention := regexp.MustCompile(`[ "](?:\.\./)*(docs/[\w/-]+\.md)`)
	for _, file := range files(t, ".go", ".yaml", ".sh", "Makefile") {
		for _, page := range matches(mention, read(t, file)) {
			if _, err := fs.Stat(repository, page); err != nil {
				t.Errorf("%s names a page that is not there: %v", file, err)
			}
		}
	}
}

func TestTutorialShowsItsFiles(t *testing.T) {
	want, got := map[string]string{}, map[string]string{}
	for _, file := range files(t, ".go", ".yaml") {
		if path.Dir(file) == "examples/tutorial" && !strings.HasSuffix(file, "_test.go") {
			want[file] = read(t, file)
		}
	}
	// A block of Go or YAML without the link to its file is filed under "".
	block := regexp.MustCompile("(?s)(?:\\(\\.\\./([^)]+)\\):)?\n\n```(?:go|yaml)\n(.*?)```")
	for _, match := range block.FindAllStringSubmatch(read(t, "docs/tutorial.md"), -1) {
		got[match[1]] = match[2]
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("docs/tutorial.md (-files +page):\n%s", diff)
	}
}

// anchors returns those that GitHub makes of a page's headings.
func anchors(t *testing.T, page string) (names []string) {
	for _, title := range matches(heading, prose(t, page)) {
		names = append(names, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(title), ""), " ", "-"))
	}
	return names
}

func prose(t *testing.T, page string) string { return codeBlock.ReplaceAllString(read(t, page), "") }

// matches returns the first group of each match.
func matches(pattern *regexp.Regexp, text string) (groups []string) {
	for _, match := range pattern.FindAllStringSubmatch(text, -1) {
		groups = append(groups, match[1])
	}
	return groups
}

// files returns the hand-written files whose names have one of the endings.
func files(t *testing.T, endings ...string) (names []string) {
	t.Helper()
	if err := fs.WalkDir(repository, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name != "." && strings.HasPrefix(entry.Name(), "."):
			return fs.SkipDir
		case !strings.HasPrefix(entry.Name(), "zz_generated") && slices.ContainsFunc(endings, func(end string) bool { return strings.HasSuffix(name, end) }):
			names = append(names, name)
		}
		return nil
	}); err != nil {
		t.Fatal(err)
	}
	return names
}

func read(t *testing.T, name string) string {
	t.Helper()
	text, err := fs.ReadFile(repository, name)
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}
