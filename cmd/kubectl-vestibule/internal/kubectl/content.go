package kubectl

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/pmezard/go-difflib/difflib"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/codec/metadata"
	"github.com/vestibule/vestibule/internal/gate/rules"
)

// content is what an approver judges: a pending object, or a staged change.
type content struct {
	// Object lacks whatever a progress report changes. If OldObject is set, it is what a change would make of that.
	Object    *unstructured.Unstructured `json:"object,omitempty"`
	OldObject *unstructured.Unstructured `json:"oldObject,omitempty"`
	// Digest stands for Object, which has the UID, and for the running step or the change.
	Digest string `json:"digest,omitempty"`
}

// inspect reads an object whole, pending or not.
func inspect(ctx context.Context, config *rest.Config, t target) (d description, _ error) {
	client, err := dynamic.NewForConfig(initialization.OptIn(config))
	if err != nil {
		return d, err
	}
	obj, err := client.Resource(t.GroupVersionResource).Namespace(t.namespace).Get(ctx, t.name, metav1.GetOptions{})
	if err != nil {
		return d, err
	}
	if d.summary = summarize(t.resource, meta.AsPartialObjectMetadata(obj)); d.Phase == phasePending {
		d.content, err = newObject(obj, d.Initializer)
	}
	return d, err
}

func newObject(obj *unstructured.Unstructured, step string) (c content, err error) {
	c.Object = withoutBookkeeping(obj)
	rules.DropCleanUp(c.Object)
	c.Digest, err = digest(c.Object, step)
	return c, err
}

// content returns what the review asks about. The summary has the change, if it is one.
func (r *review) content(s summary) (content, error) {
	if r.before == nil || s.Change == nil {
		return newObject(r.after, initialization.ChecksStep)
	}
	c := content{Object: withoutBookkeeping(r.after), OldObject: withoutBookkeeping(r.before)}
	// A controller may write the status all the time, so that counts only where the change has a part in it.
	others := maps.Clone(c.Object.Object)
	delete(others, "status")
	var err error
	c.Digest, err = digest(struct {
		Others    map[string]any
		Do, Undo  []operation
		Requester string
	}{others, difference(c.OldObject, c.Object), difference(c.Object, c.OldObject), r.UserInfo.Username}, s.Change.ID)
	return c, err
}

func withoutBookkeeping(obj *unstructured.Unstructured) *unstructured.Unstructured {
	obj = obj.DeepCopy()
	rules.Marks{}.Stamp(obj)
	obj.SetManagedFields(nil)
	obj.SetResourceVersion("")
	obj.SetGeneration(0)
	return obj
}

func digest[T any](value T, suffix string) (string, error) {
	encoded, err := json.Marshal(value) // it sorts the keys
	sum := sha256.Sum256(append(encoded, suffix...))
	return hex.EncodeToString(sum[:16]), err
}

func (c content) print(w io.Writer) error {
	if c.OldObject != nil {
		return c.printDiff(w)
	}
	var text strings.Builder
	if err := printData(&text, formatYAML, c.Object); err != nil {
		return err
	}
	printLine(w, "Content:")
	printIndented(w, strings.TrimPrefix(text.String(), "---\n"))
	return nil
}

func (c content) printDiff(w io.Writer) error {
	var sides [2][]string
	var lastApplied [2]string
	for i, obj := range []*unstructured.Unstructured{c.OldObject.DeepCopy(), c.Object.DeepCopy()} {
		lastApplied[i], _ = metadata.Annotation(obj, corev1.LastAppliedConfigAnnotation)
		metadata.DeleteAnnotation(obj, corev1.LastAppliedConfigAnnotation) // It repeats the manifest, in one line.
		text, err := escapedYAML(obj)
		if err != nil {
			return err
		}
		sides[i] = slices.Collect(strings.Lines(string(text)))
	}
	diff := difflib.UnifiedDiff{A: sides[0], B: sides[1], FromFile: "live", ToFile: "staged", Context: 3}
	if !maps.Equal(c.OldObject.GetLabels(), c.Object.GetLabels()) {
		diff.Context = len(diff.A) // A label can bring the object under a check, which then passes all of it.
	}
	text, err := difflib.GetUnifiedDiffString(diff)
	if err != nil {
		return err
	}
	printLine(w, "Diff:")
	printIndented(w, text)
	if lastApplied[0] != lastApplied[1] {
		printLine(w, "  (kubectl's copy of the manifest changes too; describe -o yaml shows that annotation.)")
	}
	return nil
}

func printIndented(w io.Writer, text string) {
	for line := range strings.Lines(text) {
		printLine(w, "  %s", strings.TrimSuffix(line, "\n"))
	}
}
