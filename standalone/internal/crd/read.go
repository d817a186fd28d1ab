// Package crd adds to the server for custom resources what a host's aggregator would.
package crd

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/vestibule/vestibule/internal/manifest"
)

// Read returns, with their defaults, the CRDs in every YAML and JSON file of a tree. A nil tree has none.
func Read(files fs.FS) ([]*apiextensionsv1.CustomResourceDefinition, error) {
	if files == nil {
		return nil, nil
	}
	var crds []*apiextensionsv1.CustomResourceDefinition
	err := fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || !slices.Contains([]string{".yaml", ".yml", ".json"}, path.Ext(name)) {
			return err
		}
		found, err := readFile(files, name)
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		crds = append(crds, found...)
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("reading CRDs: %w", err)
	}
	if len(crds) == 0 {
		return nil, errors.New("reading CRDs: no .yaml, .yml or .json file holds one")
	}
	return crds, nil
}

func readFile(files fs.FS, name string) ([]*apiextensionsv1.CustomResourceDefinition, error) {
	content, err := fs.ReadFile(files, name)
	if err != nil {
		return nil, err
	}
	documents, err := manifest.Documents(bytes.NewReader(content))
	if err != nil {
		return nil, err
	}
	var crds []*apiextensionsv1.CustomResourceDefinition
	for _, document := range documents {
		crd := &apiextensionsv1.CustomResourceDefinition{}
		err := manifest.Unmarshal(document, crd)
		if crd.GroupVersionKind() != apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinition") {
			return nil, fmt.Errorf("found kind %q of %q, want a CustomResourceDefinition of %s", crd.Kind, crd.APIVersion, apiextensionsv1.SchemeGroupVersion)
		} else if err != nil {
			return nil, err
		} else if crd.Name == "" {
			return nil, errors.New("a CustomResourceDefinition has no metadata.name")
		}
		apiextensionsv1.SetObjectDefaults_CustomResourceDefinition(crd)
		crds = append(crds, crd)
	}
	return crds, nil
}
