package adapter

import (
	"context"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/warning"

	"github.com/vestibule/vestibule/internal/codec/metadata"
	"github.com/vestibule/vestibule/internal/codec/plaintext"
)

const maxWarningBytes = 512

// Warn sends the client a warning that names the plugin.
func Warn(ctx context.Context, plugin, format string, args ...any) {
	warning.AddWarning(ctx, "", plaintext.Cut(plugin+": "+fmt.Sprintf(format, args...), maxWarningBytes))
}

// Separator stands between the entries of a record.
const Separator = "; "

// Record notes what a plugin did in an annotation. The text is a heading, ": " and entries, each
// a subject with an optional " = value". Entries of an earlier pass, such as the create that a
// reveal completes, are kept unless the text has their subject.
func Record(obj metav1.Object, key, text string) {
	if old, found := metadata.Annotation(obj, key); found {
		text = mergeRecords(old, text)
	}
	metadata.SetAnnotation(obj, key, text)
}

func mergeRecords(old, text string) string {
	heading, entries, _ := strings.Cut(text, ": ")
	if oldHeading, oldEntries, _ := strings.Cut(old, ": "); oldHeading == heading {
		subjects := sets.New("")
		for entry := range strings.SplitSeq(entries, Separator) {
			subjects.Insert(subject(entry))
		}
		var kept []string
		for entry := range strings.SplitSeq(oldEntries, Separator) {
			if !subjects.Has(subject(entry)) {
				kept = append(kept, entry)
			}
		}
		return heading + ": " + strings.Join(append(kept, entries), Separator)
	}
	return text
}

func subject(entry string) string {
	subject, _, _ := strings.Cut(entry, " = ")
	return subject
}
