// Package apis holds Vestibule's API types and their CustomResourceDefinitions.
package apis

import (
	"embed"
	"io/fs"

	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
)

//go:embed crds/*.yaml
var embedded embed.FS

// CRDs holds one YAML file for each CustomResourceDefinition, at its root.
var CRDs = func() fs.FS {
	crds, err := fs.Sub(embedded, "crds")
	utilruntime.Must(err)
	return crds
}()
