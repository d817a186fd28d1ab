package configuration

import (
	"crypto/sha256"
	"encoding/json"
	"maps"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/lru"
	strictjson "sigs.k8s.io/json"

	"github.com/vestibule/vestibule/apis/v1alpha1"
)

// digest stands for all that a configuration's entries are compiled from.
type digest [sha256.Size]byte

func digestOf(object *unstructured.Unstructured) digest {
	content := maps.Clone(object.Object)
	content["metadata"] = object.GetName()
	delete(content, "status")
	data, _ := json.Marshal(content) // It was decoded from JSON.
	return sha256.Sum256(data)
}

// decode returns a configuration without entries. Despite an error, it has all the fields that could be read.
func decode(object *unstructured.Unstructured) (configuration, error) {
	c := configuration{digest: digestOf(object), object: &v1alpha1.InitializerConfiguration{}}
	data, err := object.MarshalJSON()
	if err == nil {
		err = strictjson.UnmarshalCaseSensitivePreserveInts(data, c.object)
	}
	return c, err
}

// admitted holds what admission has compiled until the watch delivers it. Creates wait for a write
// that this server has acknowledged, and so must not have to wait for seconds of compiling too.
type admitted struct{ cache *lru.Cache }

func newAdmitted() admitted {
	const writesInFlight = 64
	return admitted{lru.New(writesInFlight)}
}

func (a admitted) keep(c configuration) { a.cache.Add(c.digest, c.entries) }

// take returns the entries of what decode returned, and compiles them if they were not kept.
func (a admitted) take(c configuration, decodeErr error) []*entry {
	if entries, ok := a.cache.Get(c.digest); ok {
		a.cache.Remove(c.digest)
		return entries.([]*entry)
	}
	entries := compileAll(c.object, "")
	if decodeErr != nil {
		for _, e := range entries {
			e.invalid = field.ErrorList{field.Invalid(field.NewPath("initializers"), field.OmitValueType{}, decodeErr.Error())}
		}
	}
	return entries
}
