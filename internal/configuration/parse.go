package configuration

import (
	"encoding/json"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/vestibule/vestibule/apis/v1alpha1"
	"github.com/vestibule/vestibule/internal/codec/manifest"
)

const (
	kind = "InitializerConfiguration"
	// originalVersion served this kind in Kubernetes 1.7 to 1.13. Its fields are a subset of ours.
	originalVersion = "admissionregistration.k8s.io/v1alpha1"
)

// file is the content of one configuration file.
type file struct {
	path    string
	content string
	// rewritten says that the content was seen to change in place, so that it may be only the start of what is being written.
	rewritten bool
}

// parseFiles returns the entries of all files in order, or the first fault with its file's name.
func parseFiles(files []file) ([]*entry, error) {
	byName := map[string]configuration{}
	for _, f := range files {
		documents, err := manifest.Documents(strings.NewReader(f.content))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", f.path, err)
		}
		for i, document := range documents {
			if err := parseDocument(document, f.path, byName); err != nil {
				if len(documents) > 1 {
					err = fmt.Errorf("document %d: %w", i+1, err)
				}
				return nil, fmt.Errorf("%s: %w", f.path, err)
			}
		}
		if len(documents) == 0 || !listsSteps(documents[len(documents)-1]) {
			return nil, fmt.Errorf(`%s: it ends before a list of initializers or checks, as after a failed write; to configure nothing, give an %s "initializers: []"`, f.path, kind)
		}
	}
	return inOrder(byName), nil
}

// listsSteps reports whether a document has its list, be it an empty one.
func listsSteps(document []byte) bool {
	var lists struct{ Initializers, Checks, Items []json.RawMessage }
	return json.Unmarshal(document, &lists) == nil && (lists.Initializers != nil || lists.Checks != nil || lists.Items != nil)
}

func parseDocument(document []byte, path string, into map[string]configuration) error {
	var header metav1.TypeMeta
	if json.Unmarshal(document, &header) != nil {
		return fmt.Errorf("want an object with apiVersion %s and kind %s", v1alpha1.SchemeGroupVersion, kind)
	}
	if header.Kind == "List" || header.Kind == kind+"List" { // as kubectl get writes them
		return parseList(document, path, into)
	}
	if header.Kind != kind || header.APIVersion != v1alpha1.SchemeGroupVersion.String() && header.APIVersion != originalVersion {
		return fmt.Errorf("found apiVersion %q and kind %q, want %s and %s", header.APIVersion, header.Kind, v1alpha1.SchemeGroupVersion, kind)
	}

	c := &v1alpha1.InitializerConfiguration{}
	if err := manifest.Unmarshal(document, c); err != nil {
		return err
	}
	if c.Name == "" {
		return field.Required(field.NewPath("metadata", "name"), "it decides the order")
	}
	if other, taken := into[c.Name]; taken {
		return fmt.Errorf("the name %q is already used in %s", c.Name, other.file)
	}
	if len(c.Initializers) > maxInitializers {
		return field.TooMany(field.NewPath("initializers"), len(c.Initializers), maxInitializers)
	}
	if len(c.Checks) > maxInitializers {
		return field.TooMany(field.NewPath("checks"), len(c.Checks), maxInitializers)
	}
	entries := compileAll(c, " in the server's files")
	for _, e := range entries {
		e.file = path
	}
	into[c.Name] = configuration{file: path, entries: entries}
	return faults(entries).ToAggregate()
}

func parseList(document []byte, path string, into map[string]configuration) error {
	var list struct {
		metav1.TypeMeta `json:",inline"`
		Metadata        metav1.ListMeta   `json:"metadata"`
		Items           []json.RawMessage `json:"items"`
	}
	if err := manifest.Unmarshal(document, &list); err != nil {
		return err
	}
	for i, item := range list.Items {
		if err := parseDocument(item, path, into); err != nil {
			return fmt.Errorf("items[%d]: %w", i, err)
		}
	}
	return nil
}
