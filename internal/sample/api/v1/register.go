package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/vestibule/vestibule/internal/sample/api"
)

// SchemeGroupVersion is the group and version of this package's types.
var SchemeGroupVersion = schema.GroupVersion{Group: api.GroupName, Version: "v1"}

// The generated conversions add themselves to this builder.
var localSchemeBuilder = runtime.NewSchemeBuilder(RegisterDefaults)

// AddToScheme registers this version's types, defaults and conversions.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(SchemeGroupVersion, &Workload{}, &WorkloadList{})
	metav1.AddToGroupVersion(scheme, SchemeGroupVersion)
	return localSchemeBuilder.AddToScheme(scheme)
}

// SetDefaults_WorkloadSpec fills in what a client left out.
func SetDefaults_WorkloadSpec(spec *WorkloadSpec) { // defaulter-gen finds it by this name.
	if spec.Replicas == nil {
		spec.Replicas = new(int32(1))
	}
	api.DefaultPodSpec(&spec.Template.Spec)
	for i := range spec.VolumeClaimTemplates {
		api.DefaultClaimSpec(&spec.VolumeClaimTemplates[i].Spec)
	}
}
