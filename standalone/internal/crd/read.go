// Package crd adds to the server for custom resources what a host's aggregator would.
package crd

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vestibule/vestibule/internal/codec/manifest"
)

const kind = "CustomResourceDefinition"

// Read returns, with their defaults, the CRDs in every YAML and JSON file of a tree. A nil tree has none.
func Read(files fs.FS) ([]*apiextensionsv1.CustomResourceDefinition, error) {
	if files == nil {
		return nil, nil
	}
	r := &reader{files: files, definedIn: map[string]string{}}
	if err := fs.WalkDir(files, ".", r.visit); err != nil {
		return nil, fmt.Errorf("reading CRDs: %w", err)
	}
	if len(r.crds) == 0 {
		return nil, errors.New("reading CRDs: no .yaml, .yml or .json file holds one")
	}
	return r.crds, nil
}

type reader struct {
	files     fs.FS
	crds      []*apiextensionsv1.CustomResourceDefinition
	definedIn map[string]string
}

func (r *reader) visit(name string, entry fs.DirEntry, err error) error {
	if err != nil || name == "." {
		return err
	}
	// Hidden names are editors' lock files and the inner workings of a mounted ConfigMap.
	hidden, extension := strings.HasPrefix(entry.Name(), "."), strings.ToLower(path.Ext(name))
	switch {
	case hidden && entry.IsDir():
		return fs.SkipDir
	case !hidden && r.linksToDirectory(name, entry): // A mounted ConfigMap's folders are such links.
		return fs.WalkDir(r.files, name, r.visit)
	case hidden || entry.IsDir() || !slices.Contains([]string{".yaml", ".yml", ".json"}, extension):
		return nil
	case strings.TrimSuffix(entry.Name(), extension) == "kustomization":
		return nil
	}
	if err := r.readFile(name); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

func (r *reader) linksToDirectory(name string, entry fs.DirEntry) bool {
	if entry.Type() != fs.ModeSymlink {
		return false
	}
	target, err := fs.Stat(r.files, name)
	return err == nil && target.IsDir()
}

func (r *reader) readFile(name string) error {
	content, err := fs.ReadFile(r.files, name)
	if err != nil {
		return err
	}
	documents, err := manifest.Documents(bytes.NewReader(content))
	if err != nil {
		return err
	}
	for _, document := range documents {
		if err := r.add(name, document); err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) add(file string, document []byte) error {
	var header struct {
		metav1.TypeMeta
		Items []json.RawMessage `json:"items"`
	}
	_ = json.Unmarshal(document, &header)                    // What is no object has no kind either.
	if header.Kind == "List" || header.Kind == kind+"List" { // as kubectl get writes them
		for i, item := range header.Items {
			if err := r.add(file, item); err != nil {
				return fmt.Errorf("items[%d]: %w", i, err)
			}
		}
		return nil
	}
	if header.GroupVersionKind() != apiextensionsv1.SchemeGroupVersion.WithKind(kind) {
		return fmt.Errorf("found kind %q of %q, want a %s of %s", header.Kind, header.APIVersion, kind, apiextensionsv1.SchemeGroupVersion)
	}

	written := &apiextensionsv1.CustomResourceDefinition{}
	if err := manifest.Unmarshal(document, written); err != nil {
		return err
	}
	if written.Name == "" {
		return fmt.Errorf("a %s has no metadata.name", kind)
	}
	if other, taken := r.definedIn[written.Name]; taken {
		return fmt.Errorf("%s is already defined in %s", written.Name, other)
	}
	// One that was exported from a cluster has that cluster's resource version, which a create refuses.
	crd := &apiextensionsv1.CustomResourceDefinition{
		ObjectMeta: metav1.ObjectMeta{Name: written.Name, Labels: written.Labels, Annotations: written.Annotations},
		Spec:       written.Spec,
	}
	apiextensionsv1.SetObjectDefaults_CustomResourceDefinition(crd)
	r.crds, r.definedIn[crd.Name] = append(r.crds, crd), file
	return nil
}
