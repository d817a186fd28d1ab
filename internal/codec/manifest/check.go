package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	yamltree "go.yaml.in/yaml/v3"
)

const (
	maxDepth = 100
	// maxAliasedBytes is what all the aliases of a file may stand for. The parser's own limit counts values, however long.
	maxAliasedBytes = 8 << 20
	// valueBytes is what a value counts for besides its text.
	valueBytes = 64
)

// checkYAML looks at the syntax tree, in which aliases are not yet expanded. It finds repeated keys too,
// since the strict decoder also refuses a key that overrides one merged in with "<<".
func checkYAML(text []byte) error {
	decoder := yamltree.NewDecoder(bytes.NewReader(text))
	var c checker
	for {
		var document yamltree.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := c.check(&document, 0, nil); err != nil {
			return err
		}
	}
}

type checker struct{ aliasedBytes int }

// check walks the tree as it would be expanded. Alias is the one through which the node was reached, if any.
func (c *checker) check(node *yamltree.Node, depth int, alias *yamltree.Node) error {
	if depth > maxDepth {
		return fmt.Errorf("line %d: it is nested more than %d levels deep", node.Line, maxDepth)
	}
	if node.Kind == yamltree.AliasNode {
		return c.check(node.Alias, depth, node)
	}
	if alias != nil {
		// On its way to JSON the value is written as YAML, where each word may get an indented line.
		indentation := 2 * depth * (strings.Count(node.Value, " ") + strings.Count(node.Value, "\n"))
		if c.aliasedBytes += valueBytes + len(node.Value) + indentation; c.aliasedBytes > maxAliasedBytes {
			return fmt.Errorf("line %d: the aliases up to here expand to more than %d MiB", alias.Line, maxAliasedBytes>>20)
		}
	}
	lines := map[string]int{}
	for i, child := range node.Content {
		if isKey := node.Kind == yamltree.MappingNode && i%2 == 0; isKey && child.Tag != "!!merge" {
			if first, repeated := lines[child.Value]; repeated {
				return fmt.Errorf(`line %d: key %q already set on line %d; remove one, or put "---" between two documents`, child.Line, child.Value, first)
			}
			lines[child.Value] = child.Line
		}
		if err := c.check(child, depth+1, alias); err != nil {
			return err
		}
	}
	return nil
}
