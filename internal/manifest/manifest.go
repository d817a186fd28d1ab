// Package manifest reads the YAML and JSON files that people write.
package manifest

import (
	"errors"
	"fmt"
	"io"

	yamlstream "go.yaml.in/yaml/v2"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	strictjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"
)

// Text returns r as UTF-8 without a byte order mark.
func Text(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(unicode.UTF8.NewDecoder()))
}

// Documents returns each non-empty YAML or JSON document in r as JSON.
//
// A repeated key is an error. Apimachinery's stream decoder lets the last one win,
// which silently drops a whole document when the "---" before the next is missing.
func Documents(r io.Reader) ([][]byte, error) {
	decoder := yamlstream.NewDecoder(Text(r))
	decoder.SetStrict(true)
	var documents [][]byte
	for {
		var value any
		if err := decoder.Decode(&value); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, err
		}
		if value == nil {
			continue
		}
		text, err := yamlstream.Marshal(value)
		if err != nil {
			return nil, err
		}
		document, err := yaml.YAMLToJSON(text)
		if err != nil {
			return nil, err
		}
		documents = append(documents, document)
	}
}

// Decode reads the one document in r. A nil reader, or one without documents, leaves into as it is.
func Decode[T any](r io.Reader, into *T) error {
	if r == nil {
		return nil
	}
	documents, err := Documents(r)
	switch {
	case err != nil || len(documents) == 0:
		return err
	case len(documents) > 1:
		return fmt.Errorf("found %d documents, want one", len(documents))
	}
	return Unmarshal(documents[0], into)
}

// Unmarshal decodes a document that Documents returned. The error names every unknown field.
func Unmarshal[T any](document []byte, into *T) error {
	unknown, err := strictjson.UnmarshalStrict(document, into)
	if err != nil {
		return err
	}
	return utilerrors.NewAggregate(unknown)
}
