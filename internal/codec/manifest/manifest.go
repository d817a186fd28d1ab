// Package manifest reads the YAML and JSON files that people write.
package manifest

import (
	"bytes"
	"encoding/json"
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
// So is YAML that is nested too deeply, or whose aliases stand for too much.
func Documents(r io.Reader) ([][]byte, error) {
	text, err := io.ReadAll(Text(r))
	if err != nil {
		return nil, err
	}
	if documents, ok := splitJSON(text); ok {
		for _, document := range documents {
			if err := Unmarshal(document, &map[string]any{}); err != nil { // it finds repeated keys
				return nil, err
			}
		}
		return documents, nil
	}
	if err := checkYAML(text); err != nil {
		return nil, err
	}
	return splitYAML(text)
}

// splitJSON reports whether text is nothing but JSON objects. A YAML parser would refuse several in
// a row, as jq writes them, and the escapes of characters beyond U+FFFF.
func splitJSON(text []byte) (documents [][]byte, ok bool) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	for {
		var document json.RawMessage
		if err := decoder.Decode(&document); err != nil || document[0] != '{' {
			return documents, errors.Is(err, io.EOF)
		}
		documents = append(documents, document)
	}
}

// splitYAML reads YAML 1.1, as kubectl does. It leaves finding the documents to the parser. Apimachinery's
// YAMLReader refuses "--- {}", cuts a directive off its document, and misses a "---" after a lone carriage return.
func splitYAML(text []byte) (documents [][]byte, _ error) {
	decoder := yamlstream.NewDecoder(bytes.NewReader(text))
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
		single, err := yamlstream.Marshal(value)
		if err != nil {
			return nil, err
		}
		document, err := yaml.YAMLToJSON(single)
		if err != nil {
			return nil, err
		}
		documents = append(documents, document)
	}
}

// Document returns the one document in r as JSON, or nil if r is nil or has none.
func Document(r io.Reader) ([]byte, error) {
	if r == nil {
		return nil, nil
	}
	documents, err := Documents(r)
	switch {
	case err != nil || len(documents) == 0:
		return nil, err
	case len(documents) > 1:
		return nil, fmt.Errorf("found %d documents, want one", len(documents))
	}
	return documents[0], nil
}

// Decode reads the one document in r. A nil reader, or one without documents, leaves into as it is.
func Decode[T any](r io.Reader, into *T) error {
	document, err := Document(r)
	if document == nil {
		return err
	}
	return Unmarshal(document, into)
}

// Unmarshal decodes a document that Documents returned. The error names every unknown field.
func Unmarshal[T any](document []byte, into *T) error {
	unknown, err := strictjson.UnmarshalStrict(document, into)
	if err != nil {
		return err
	}
	return utilerrors.NewAggregate(unknown)
}
