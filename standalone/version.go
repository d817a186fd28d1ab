package standalone

import (
	"fmt"

	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	utilversion "k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/apiserver/pkg/util/compatibility"
	"k8s.io/apiserver/pkg/util/feature"
	basecompatibility "k8s.io/component-base/compatibility"
)

// newVersionRegistry returns a registry for one server, so that a process can run several.
func newVersionRegistry() basecompatibility.ComponentGlobalsRegistry {
	registry := basecompatibility.NewComponentGlobalsRegistry()
	effective := libraryVersion{compatibility.DefaultBuildEffectiveVersion()}
	utilruntime.Must(registry.Register(basecompatibility.DefaultKubeComponent, effective, feature.DefaultMutableFeatureGate))
	return registry
}

// libraryVersion reports the release of Kubernetes that the libraries belong to, unless the linker set a version.
// Upstream reports a placeholder then, on which kubectl version fails.
type libraryVersion struct {
	basecompatibility.MutableEffectiveVersion
}

func (v libraryVersion) Info() *version.Info {
	info := v.MutableEffectiveVersion.Info()
	if _, err := utilversion.ParseSemantic(info.GitVersion); err != nil {
		info.GitVersion, info.GitCommit = fmt.Sprintf("v%s.%s.0+vestibule", info.Major, info.Minor), ""
	}
	return info
}
