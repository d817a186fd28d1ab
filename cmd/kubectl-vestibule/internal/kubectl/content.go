package kubectl

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"io"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/gate/rules"
)

// content is what an approver judges. It is empty unless the object is pending.
type content struct {
	// Object lacks whatever a progress report changes.
	Object *unstructured.Unstructured `json:"object,omitempty"`
	// Digest stands for Object, which has the UID, and for the running step.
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
	if d.summary = summarize(t.resource, meta.AsPartialObjectMetadata(obj)); d.Phase != phasePending {
		return d, nil
	}
	rules.Marks{}.Stamp(obj)
	obj.SetManagedFields(nil)
	obj.SetResourceVersion("")
	obj.SetGeneration(0)
	rules.DropCleanUp(obj)
	encoded, err := json.Marshal(obj.Object) // it sorts the keys
	sum := sha256.Sum256(append(encoded, d.Initializer...))
	d.content = content{obj, hex.EncodeToString(sum[:16])}
	return d, err
}

func (c content) print(w io.Writer) error {
	if c.Object == nil {
		return nil
	}
	var text strings.Builder
	if err := printData(&text, formatYAML, c.Object); err != nil {
		return err
	}
	printLine(w, "Content:")
	for line := range strings.Lines(strings.TrimPrefix(text.String(), "---\n")) {
		printLine(w, "  %s", strings.TrimSuffix(line, "\n"))
	}
	printLine(w, "To answer for this content and no other, give approve or reject --digest=%s", c.Digest)
	return nil
}
