//go:build e2e

package differential

import (
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// compare sends a request to both servers. If differs gives a reason, the replies must not be alike.
func (p pair) compare(t *testing.T, r request, differs string, ignore []string) {
	t.Helper()
	kube, ours := p.kube.send(t, r), p.ours.send(t, r)
	if message, _ := kube.Body["message"].(string); strings.Contains(message, "strict decoding error") {
		t.Fatalf("the case has a mistake: %s", message)
	}
	t.Logf("kube-apiserver: %.400v\nstandalone: %.400v", kube.Body["message"], ours.Body["message"])
	report(t, difference(kube, ours, ignore), differs)
}

func report(t *testing.T, diff, differs string) {
	t.Helper()
	switch {
	case differs == "" && diff != "":
		t.Errorf("(-kube-apiserver +standalone):\n%s", diff)
	case differs != "" && diff == "":
		t.Errorf("the replies are alike, though the case says: %s", differs)
	}
}

// difference leaves out the wording of errors and warnings. A refusal of ours may name fewer fields, but no others.
func difference(kube, ours reply, ignore []string) string {
	if kube.Code != ours.Code {
		return cmp.Diff(kube.Code, ours.Code)
	}
	if (len(kube.Warnings) == 0) != (len(ours.Warnings) == 0) {
		return cmp.Diff(kube.Warnings, ours.Warnings)
	}
	if kube.Code < http.StatusBadRequest {
		return cmp.Diff(normalize(kube.Body, ignore), normalize(ours.Body, ignore))
	}
	if want, got := blamed(kube.Body), blamed(ours.Body); len(want) > 0 && len(got) == 0 || !within(got, want) {
		return cmp.Diff(want, got)
	}
	return cmp.Diff(kube.Body["reason"], ours.Body["reason"])
}

var subscript = regexp.MustCompile(`\[[^]]*]`)

// blamed returns the fields that a refusal names, each ending in a dot.
func blamed(status object) []string {
	causes, _, _ := unstructured.NestedSlice(status, "details", "causes")
	var fields []string
	for _, cause := range causes {
		field, _ := cause.(object)["field"].(string)
		fields = append(fields, strings.TrimPrefix(subscript.ReplaceAllString(strings.ToLower(field), "")+".", "."))
	}
	return fields
}

// within reports whether each field is one of the others, holds one or is inside one.
func within(fields, others []string) bool {
	return !slices.ContainsFunc(fields, func(field string) bool {
		return !slices.ContainsFunc(others, func(other string) bool { return strings.HasPrefix(field, other) || strings.HasPrefix(other, field) })
	})
}

// normalize removes what no two servers agree on.
func normalize(obj object, ignore []string) object {
	for _, path := range slices.Concat(ignore, []string{"apiVersion", "metadata.managedFields", "metadata.resourceVersion"}) {
		unstructured.RemoveNestedField(obj, strings.Split(path, ".")...)
	}
	for _, path := range [][]string{{"metadata", "uid"}, {"metadata", "creationTimestamp"}, {"metadata", "deletionTimestamp"}, {"details", "uid"}} {
		if value, _, _ := unstructured.NestedString(obj, path...); value != "" {
			obj[path[0]].(object)[path[1]] = "set"
		}
	}
	items, _ := obj["items"].([]any)
	for _, item := range items {
		normalize(item.(object), ignore)
	}
	if obj["kind"] == "Table" {
		normalizeTable(obj)
	}
	return obj
}

var timeCell = regexp.MustCompile(`^(\d+[smhdy])+$|^\d{4}-.*Z$`)

func normalizeTable(table object) {
	for _, column := range table["columnDefinitions"].([]any) {
		delete(column.(object), "description")
		delete(column.(object), "type") // kube-apiserver calls some columns of numbers strings. The cells are compared.
	}
	for _, row := range table["rows"].([]any) {
		delete(row.(object), "object")
		cells := row.(object)["cells"].([]any)
		for i, cell := range cells {
			if text, _ := cell.(string); timeCell.MatchString(text) {
				cells[i] = "a time"
			}
		}
	}
}
