package configuration

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/vestibule/vestibule/internal/codec/manifest"
)

// The first half of a YAML file is often valid, and reads just as if someone had deleted the rest.
// No pause tells the two apart, since a writer can stall or die. So a file takes something away
// only if it came all at once, by a rename, or if it shows where it ends.

var (
	// ending matches YAML's end marker, and a document that is in braces.
	ending = regexp.MustCompile(`(\n\.\.\.|^\s*\{(?s:.*)\})\s*$`)
	// emptyLists matches those at the end of a file. Each speaks only for its own kind of step, since the other's list may be still to come.
	emptyLists = regexp.MustCompile(`(\s*\n(initializers|checks): *\[\])+\s*$`)
)

// history holds the last sighting of each path.
type history map[string]sighting

type sighting struct {
	file
	info fs.FileInfo
}

func (h history) note(path, content string, info fs.FileInfo) file {
	f := file{path: path, content: content}
	if last, ok := h[path]; ok && os.SameFile(last.info, info) {
		f.rewritten = last.rewritten || last.content != content
	}
	h[path] = sighting{f, info}
	return f
}

// checkWhole refuses a reload in which a file that may be half-written takes something away.
func checkWhole(oldFiles, newFiles []file, oldEntries, newEntries []*entry) error {
	for _, old := range oldFiles {
		i := slices.IndexFunc(newFiles, func(f file) bool { return f.path == old.path })
		if i < 0 || !newFiles[i].rewritten || strings.HasPrefix(newFiles[i].content, old.content) {
			continue
		}
		const advice = `as if it were half-written; if it is whole, end it with the line "...", or rename a copy over it`
		if lost, cut := strings.CutPrefix(old.content, newFiles[i].content); cut && strings.TrimSpace(lost) != "" {
			return fmt.Errorf("%s has lost its end, %s", old.path, advice)
		}
		initializersEnd, checksEnd := showsItsEnd(newFiles[i])
		for _, e := range oldEntries {
			if ended := e.isCheck && checksEnd || !e.isCheck && initializersEnd; !ended && e.file == old.path && !slices.ContainsFunc(newEntries, e.isKeptBy) {
				return fmt.Errorf("%s has lost %s, or a part of it, %s", old.path, e.title(), advice)
			}
		}
	}
	return nil
}

// showsItsEnd reports, for each kind of step, whether the file shows that no more of them follow.
func showsItsEnd(f file) (initializers, checks bool) {
	text, err := io.ReadAll(manifest.Text(strings.NewReader(f.content)))
	if err != nil || ending.Match(text) {
		return err == nil, err == nil
	}
	lists := string(emptyLists.Find(text))
	return strings.Contains(lists, "initializers"), strings.Contains(lists, "checks")
}

// isKeptBy reports whether next is the same step, for all the same resources, and has not been opened to everyone.
func (e *entry) isKeptBy(next *entry) bool {
	switch {
	case !next.isNamedAs(e), len(next.step.Subjects) == 0 && len(e.step.Subjects) > 0, next.webhook == nil && e.webhook != nil:
		return false
	case e.isCheck && next.definition != e.definition: // Almost any part that is missing makes a check weaker.
		return false
	}
	for _, rule := range e.rules {
		for _, group := range rule.APIGroups {
			for _, resource := range rule.Resources {
				if !slices.ContainsFunc(next.rules, func(r admissionregistrationv1.Rule) bool {
					return covers(r, schema.GroupResource{Group: group, Resource: resource})
				}) {
					return false
				}
			}
		}
	}
	return true
}

// withAdditions returns old, followed by those of next that have new names.
func withAdditions(old, next []*entry) []*entry {
	return slices.Concat(old, slices.DeleteFunc(slices.Clone(next), func(e *entry) bool {
		return slices.ContainsFunc(old, e.isNamedAs)
	}))
}
