package admit

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	jsondiff "gomodules.xyz/jsonpatch/v2"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"
)

// Op is an operation of RFC 6902, JSON Patch.
type Op string

// The operations of a JSON Patch.
const (
	OpAdd     Op = "add"
	OpRemove  Op = "remove"
	OpReplace Op = "replace"
	OpMove    Op = "move"
	OpCopy    Op = "copy"
	OpTest    Op = "test"
)

// Patch is a JSON Patch. One that does not apply fails the request with a 500.
//
// Beyond RFC 6902, an add, a copy or a move creates the absent parents of its
// path: a list before "-" or "0", and otherwise an object.
type Patch []PatchOp

// PatchOp is one operation of a Patch.
type PatchOp struct {
	Op Op `json:"op"`
	// Path is a JSON Pointer; see Pointer.
	Path string `json:"path"`
	// From is the source of a move or a copy.
	From string `json:"from,omitempty"`
	// Value is the operand of an add, a replace or a test. Nil means null.
	Value any `json:"value,omitempty"`
}

// MarshalJSON writes the members that the operation takes, even when they are
// null or empty, and no others.
func (p PatchOp) MarshalJSON() ([]byte, error) {
	members := struct {
		Op    Op      `json:"op"`
		Path  string  `json:"path"`
		From  *string `json:"from,omitempty"`
		Value *any    `json:"value,omitempty"`
	}{Op: p.Op, Path: p.Path}
	switch p.Op {
	case OpAdd, OpReplace, OpTest:
		members.Value = &p.Value
	case OpMove, OpCopy:
		members.From = &p.From
	}
	return json.Marshal(members)
}

var (
	pointerEscaper   = strings.NewReplacer("~", "~0", "/", "~1")
	pointerUnescaper = strings.NewReplacer("~0", "~", "~1", "/")
)

// Pointer returns the JSON Pointer of a field, escaping keys such as
// "example.com/team".
func Pointer(keys ...string) string {
	var pointer strings.Builder
	for _, key := range keys {
		pointer.WriteString("/" + pointerEscaper.Replace(key))
	}
	return pointer.String()
}

func (p Patch) apply(document []byte) ([]byte, error) {
	if patched, err := p.applyExactly(document); err == nil {
		return patched, nil
	}
	for _, op := range p {
		var err error
		if document, err = append(missingParents(document, op), op).applyExactly(document); err != nil {
			return nil, fmt.Errorf("%s %s: %w", op.Op, op.Path, err)
		}
	}
	return document, nil
}

func (p Patch) applyExactly(document []byte) ([]byte, error) {
	encoded, err := json.Marshal(p)
	if err != nil {
		return nil, err
	}
	patch, err := jsonpatch.DecodePatch(encoded)
	if err != nil {
		return nil, err
	}
	return patch.Apply(document)
}

// missingParents returns the operations that make room for what op adds. A
// mutator sees a Go value, and cannot tell which empty parents its JSON omits.
//
// EnsurePathExistsOnAdd of json-patch v5 will not do: it skips a copy and a move, and
// takes any number for a list index, so that the key "8080" makes a list of 8,080 nulls.
func missingParents(document []byte, op PatchOp) (parents Patch) {
	var node any
	if !slices.Contains([]Op{OpAdd, OpCopy, OpMove}, op.Op) || json.Unmarshal(document, &node) != nil {
		return nil
	}
	segments := strings.Split(op.Path, "/")
	for i := 1; i < len(segments)-1; i++ {
		switch parent := node.(type) {
		case []any:
			index, err := strconv.Atoi(segments[i])
			if err != nil || index < 0 || index >= len(parent) {
				return nil
			}
			node = parent[index]
		case map[string]any:
			if node = parent[pointerUnescaper.Replace(segments[i])]; node != nil {
				continue
			}
			node = map[string]any{}
			if next := segments[i+1]; next == "-" || next == "0" {
				node = []any{}
			}
			parents = append(parents, PatchOp{Op: OpAdd, Path: strings.Join(segments[:i+1], "/"), Value: node})
		}
	}
	return parents
}

// diff returns the patch that turns one JSON document into another.
func diff(from, to []byte) (Patch, error) {
	if bytes.Equal(from, to) {
		return nil, nil
	}
	operations, err := jsondiff.CreatePatch(from, to)
	if err != nil {
		return nil, err
	}
	var patch Patch
	for _, o := range operations {
		patch = append(patch, PatchOp{Op: Op(o.Operation), Path: o.Path, Value: o.Value})
	}
	return patch, nil
}
