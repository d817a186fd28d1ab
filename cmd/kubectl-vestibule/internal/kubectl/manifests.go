package kubectl

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/vestibule/vestibule/internal/codec/manifest"
)

// manifestCommand makes cmd run on the objects that its --filename names.
func (p *program) manifestCommand(cmd *cobra.Command, run func(context.Context, *cluster, []*unstructured.Unstructured) error) *cobra.Command {
	paths := cmd.Flags().StringSliceP("filename", "f", nil, `A file or folder of manifests, or "-" for standard input`)
	completeFlag(cmd, "filename", cobra.FixedCompletions([]string{"json", "yaml", "yml"}, cobra.ShellCompDirectiveFilterFileExt))
	cmd.Args = cobra.NoArgs
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		objects, err := readObjects(*paths, p.In)
		if err != nil {
			return err
		}
		c, err := p.connect()
		if err != nil {
			return err
		}
		return run(cmd.Context(), c, objects)
	}
	return cmd
}

// readObjects returns the objects in files, in folders and, for "-", in stdin.
func readObjects(paths []string, stdin io.Reader) (objects []*unstructured.Unstructured, _ error) {
	for _, path := range paths {
		files, err := filesAt(path)
		if err != nil {
			return nil, err
		}
		for _, file := range files {
			found, err := readFile(file, stdin)
			if err != nil {
				return nil, fmt.Errorf("reading %s: %w", file, err)
			}
			objects = append(objects, found...)
		}
	}
	if len(objects) == 0 {
		return nil, errors.New("no objects found: name a manifest with -f")
	}
	return objects, nil
}

func filesAt(path string) (files []string, err error) {
	if info, err := os.Stat(path); path == "-" || err != nil || !info.IsDir() {
		return []string{path}, nil
	}
	entries, err := os.ReadDir(path)
	for _, entry := range entries {
		if !entry.IsDir() && slices.Contains([]string{".json", ".yaml", ".yml"}, filepath.Ext(entry.Name())) {
			files = append(files, filepath.Join(path, entry.Name()))
		}
	}
	return files, err
}

func readFile(path string, stdin io.Reader) (objects []*unstructured.Unstructured, err error) {
	r := stdin
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer func() { _ = file.Close() }()
		r = file
	}
	documents, err := manifest.Documents(r)
	if err != nil {
		return nil, err
	}
	add := func(item runtime.Object) error {
		obj := item.(*unstructured.Unstructured)
		if obj.GetAPIVersion() == "" || obj.GetKind() == "" {
			return errors.New("an object needs an apiVersion and a kind")
		}
		objects = append(objects, obj)
		return nil
	}
	for i, document := range documents {
		obj := &unstructured.Unstructured{}
		switch {
		case utiljson.Unmarshal(document, &obj.Object) != nil:
			err = errors.New("it is not an object")
		case obj.IsList() && strings.HasSuffix(obj.GetKind(), "List"):
			err = obj.EachListItem(add)
		default:
			err = add(obj)
		}
		if err != nil {
			return nil, fmt.Errorf("document %d: %w", i+1, err)
		}
	}
	return objects, nil
}
