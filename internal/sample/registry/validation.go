package registry

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/vestibule/vestibule/internal/sample/api"
	"github.com/vestibule/vestibule/internal/server/apigroup"
	"github.com/vestibule/vestibule/internal/server/apigroup/resourcelist"
)

func validateWorkload(w *api.Workload) field.ErrorList {
	errs := apivalidation.ValidateObjectMeta(&w.ObjectMeta, true, apivalidation.NameIsDNSSubdomain, field.NewPath("metadata"))
	path := field.NewPath("spec")
	errs = append(errs, apivalidation.ValidateNonnegativeField(int64(w.Spec.Replicas), path.Child("replicas"))...)
	if w.Spec.Class != "" {
		errs = append(errs, apigroup.Invalid(path.Child("class"), w.Spec.Class, validation.IsDNS1123Subdomain(w.Spec.Class))...)
	}
	claims := sets.New[string]()
	for i, claim := range w.Spec.VolumeClaimTemplates {
		path := path.Child("volumeClaimTemplates").Index(i)
		errs = append(errs, apigroup.UniqueName(path.Child("metadata", "name"), claim.Name, claims, validation.IsDNS1123Label)...)
		errs = append(errs, validateResources(claim.Spec.Resources.Requests, claim.Spec.Resources.Limits, content.IsLabelKey, path.Child("spec", "resources"))...)
	}
	return append(errs, validateTemplate(&w.Spec.Template, claims, path.Child("template"))...)
}

func validateTemplate(template *corev1.PodTemplateSpec, claims sets.Set[string], path *field.Path) field.ErrorList {
	errs := metav1validation.ValidateLabels(template.Labels, path.Child("metadata", "labels"))
	errs = append(errs, apivalidation.ValidateAnnotations(template.Annotations, path.Child("metadata", "annotations"))...)

	spec, path := &template.Spec, path.Child("spec")
	errs = append(errs, metav1validation.ValidateLabels(spec.NodeSelector, path.Child("nodeSelector"))...)
	errs = append(errs, apigroup.OneOf(path.Child("restartPolicy"), &spec.RestartPolicy,
		corev1.RestartPolicyAlways, corev1.RestartPolicyOnFailure, corev1.RestartPolicyNever)...)
	if r := spec.Resources; r != nil {
		errs = append(errs, validateResources(r.Requests, r.Limits, resourcelist.IsContainerResource, path.Child("resources"))...)
	}
	volumes := sets.New[string]()
	for i, volume := range spec.Volumes {
		errs = append(errs, apigroup.UniqueName(path.Child("volumes").Index(i).Child("name"), volume.Name, volumes, validation.IsDNS1123Label)...)
	}
	if len(spec.Containers) == 0 {
		errs = append(errs, field.Required(path.Child("containers"), "a pod needs at least one container"))
	}
	names, mountable := sets.New[string](), volumes.Union(claims)
	for i := range spec.InitContainers {
		errs = append(errs, validateContainer(&spec.InitContainers[i], names, mountable, path.Child("initContainers").Index(i))...)
	}
	for i := range spec.Containers {
		errs = append(errs, validateContainer(&spec.Containers[i], names, mountable, path.Child("containers").Index(i))...)
	}
	return errs
}

func validateContainer(c *corev1.Container, names, mountable sets.Set[string], path *field.Path) field.ErrorList {
	errs := apigroup.UniqueName(path.Child("name"), c.Name, names, validation.IsDNS1123Label)
	if c.Image == "" {
		errs = append(errs, field.Required(path.Child("image"), ""))
	} else if strings.TrimSpace(c.Image) != c.Image {
		errs = append(errs, field.Invalid(path.Child("image"), c.Image, "must not start or end with white space"))
	}
	// An admission plugin may add a container after the defaults were set.
	if c.ImagePullPolicy != "" {
		errs = append(errs, apigroup.OneOf(path.Child("imagePullPolicy"), &c.ImagePullPolicy, corev1.PullAlways, corev1.PullIfNotPresent, corev1.PullNever)...)
	}
	for i, port := range c.Ports {
		errs = append(errs, apigroup.Invalid(path.Child("ports").Index(i).Child("containerPort"), port.ContainerPort, validation.IsValidPortNum(int(port.ContainerPort)))...)
	}
	for i, mount := range c.VolumeMounts {
		if !mountable.Has(mount.Name) {
			errs = append(errs, field.NotFound(path.Child("volumeMounts").Index(i).Child("name"), mount.Name))
		}
	}
	return append(errs, validateResources(c.Resources.Requests, c.Resources.Limits, resourcelist.IsContainerResource, path.Child("resources"))...)
}

func validateResources(requests, limits corev1.ResourceList, isResource func(string) []string, path *field.Path) field.ErrorList {
	errs := append(resourcelist.Validate(path.Child("limits"), limits, isResource), resourcelist.Validate(path.Child("requests"), requests, isResource)...)
	for _, name := range slices.Sorted(maps.Keys(requests)) {
		request := requests[name]
		if limit, ok := limits[name]; ok && request.Cmp(limit) > 0 {
			errs = append(errs, field.Invalid(path.Child("requests").Key(string(name)), request.String(), "must not exceed the limit of "+limit.String()))
		}
	}
	return errs
}

func validateStatus(status *api.WorkloadStatus, path *field.Path) field.ErrorList {
	return slices.Concat(
		apivalidation.ValidateNonnegativeField(status.ObservedGeneration, path.Child("observedGeneration")),
		apivalidation.ValidateNonnegativeField(int64(status.Replicas), path.Child("replicas")),
		apivalidation.ValidateNonnegativeField(int64(status.ReadyReplicas), path.Child("readyReplicas")),
		metav1validation.ValidateConditions(status.Conditions, path.Child("conditions")),
	)
}
