//go:build e2e

package differential

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/vestibule/vestibule/test/internal/cluster"
)

type object = map[string]any

// entry holds cases for one resource. It states no replies: kube-apiserver's are the right ones.
// Every entry also gets the requests of [pair.testVerbs].
type entry struct {
	// Resource is a name such as "roles.rbac.authorization.k8s.io".
	Resource string
	// Object is a valid object, without apiVersion and kind. It is stored, so it must affect no other request.
	Object object
	// Settled is written to the stored object's status, where a controller of ours would soon write it.
	Settled object
	// With holds objects that are stored first, by resource.
	With map[string][]object
	// Create, Update and Status hold changes to Object. Each is sent as a dry run.
	Create, Update, Status []change
	// Selectors are field selectors to list by.
	Selectors []string
	// Ignore holds the dotted paths of fields that depend on the server.
	Ignore []string
	// Differs says why the replies to one of the common requests differ on purpose, by the name of its subtest.
	Differs map[string]string
}

// A change is laid over an object as by [overlay]. The text "<300 bytes>" stands for so many letters.
// Two keys are not sent: "as" names a user of setup/users.yaml, and "differs" says why the replies differ on purpose.
type change object

func (c change) split() (fields object, user, differs string) {
	fields = maps.Clone(c)
	user, _ = fields["as"].(string)
	differs, _ = fields["differs"].(string)
	delete(fields, "as")
	delete(fields, "differs")
	return fields, user, differs
}

// overlay merges maps, and replaces anything else. A map that is laid over a list changes the first item.
func overlay(base, over object) object {
	merged := object{}
	maps.Copy(merged, base)
	for key, value := range over {
		if fields, isMap := value.(object); isMap {
			switch under := base[key].(type) {
			case object:
				value = overlay(under, fields)
			case []any:
				value = slices.Concat([]any{overlay(under[0].(object), fields)}, under[1:])
			}
		}
		merged[key] = value
	}
	return merged
}

func named(name string, obj object) object {
	return overlay(object{"metadata": object{"name": name}}, obj)
}

func readEntries(t *testing.T) []entry {
	files, err := filepath.Glob("testdata/*.yaml")
	cluster.Check(t, err)
	var entries []entry
	for _, file := range files {
		entries = append(entries, read[[]entry](t, file)...)
	}
	return entries
}

func read[T any](t *testing.T, file string) (content T) {
	text, err := os.ReadFile(file)
	cluster.Check(t, err)
	if err := yaml.UnmarshalStrict(text, &content); err != nil {
		t.Fatalf("%s: %v", file, err)
	}
	return content
}
