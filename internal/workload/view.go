package workload

import (
	"fmt"
	"iter"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	public "github.com/vestibule/vestibule/plugin/workload"
)

// View is what plugins see of an object, whatever its type.
type View struct {
	// Pod is the pod spec, or nil if the object has none.
	Pod *corev1.PodSpec
	// PodMeta holds the pod's labels and annotations. It is set whenever Pod is.
	PodMeta metav1.Object
	// PodPath is where Pod is in the object.
	PodPath *field.Path
	// Claims holds the claim templates, or the object itself if it is a claim.
	Claims []Claim
	// Replicas is how many copies of the pod and the claims the object asks for.
	Replicas int32
}

// Claim is a claim or a claim template, and where it is in its object.
type Claim struct {
	*corev1.PersistentVolumeClaim
	// SpecPath is where the claim's spec is in the object.
	SpecPath *field.Path
}

// Read returns a view of obj that must not be changed. The view is empty if
// the resource has no shape. A field of the wrong type is a BadRequest error.
func (s *Set) Read(resource schema.GroupVersionResource, obj runtime.Object) (View, error) {
	l := s.layout(resource)
	if l == nil {
		return View{}, nil
	}
	if u, ok := obj.(*unstructured.Unstructured); ok {
		return l.decode(u)
	}
	if claim, ok := obj.(*corev1.PersistentVolumeClaim); ok && l.isClaim {
		return claimView(claim), nil
	}
	if parts, ok := l.shape.PartsOf(obj); ok {
		return l.view(obj, parts)
	}
	return View{}, apierrors.NewInternalError(fmt.Errorf("the shape of %s has no accessor for the Go type %T: add one with workload.Typed", resource.GroupResource(), obj))
}

// Edit calls edit with a view of obj, and keeps in obj what it changes in the
// pod spec, the pod's metadata and the claims. An unstructured object keeps the
// fields that k8s.io/api lacks.
func (s *Set) Edit(resource schema.GroupVersionResource, obj runtime.Object, edit func(View) error) error {
	view, err := s.Read(resource, obj)
	if err != nil {
		return err
	}
	u, ok := obj.(*unstructured.Unstructured)
	if !ok {
		return edit(view)
	}
	before := view.deepCopy()
	if err := edit(view); err != nil {
		return err
	}
	return s.layout(resource).encode(u, before, view)
}

var specPath = field.NewPath("spec")

func claimView(claim *corev1.PersistentVolumeClaim) View {
	return View{Claims: []Claim{{claim, specPath}}, Replicas: 1}
}

func (l *layout) view(obj runtime.Object, parts public.Parts) (View, error) {
	v := View{PodPath: l.podField, Replicas: ptr.Deref(parts.Replicas, 1)}
	switch {
	case parts.PodTemplate != nil:
		v.Pod, v.PodMeta = &parts.PodTemplate.Spec, &parts.PodTemplate.ObjectMeta
	case parts.PodSpec != nil:
		own, err := meta.Accessor(obj)
		if err != nil {
			return View{}, apierrors.NewInternalError(err)
		}
		v.Pod, v.PodMeta = parts.PodSpec, own
	}
	for i := range parts.ClaimTemplates {
		v.Claims = append(v.Claims, Claim{&parts.ClaimTemplates[i], l.claimsField.Index(i).Child("spec")})
	}
	return v, nil
}

// Container is a regular, init or ephemeral container of a view's pod.
type Container struct {
	*corev1.Container
	// List is "initContainers", "containers" or "ephemeralContainers".
	List string
	// Index is the container's place in its list.
	Index int
}

// Path returns where the container is, given where its pod spec is.
func (c Container) Path(pod *field.Path) *field.Path { return pod.Child(c.List).Index(c.Index) }

// Ephemeral reports whether this is an ephemeral container.
func (c Container) Ephemeral() bool { return c.List == "ephemeralContainers" }

// Containers yields the pod's init, regular and ephemeral containers, in that order.
func (v View) Containers() iter.Seq[Container] {
	pod := v.Pod
	return func(yield func(Container) bool) {
		if pod == nil {
			return
		}
		for i := range pod.InitContainers {
			if !yield(Container{&pod.InitContainers[i], "initContainers", i}) {
				return
			}
		}
		for i := range pod.Containers {
			if !yield(Container{&pod.Containers[i], "containers", i}) {
				return
			}
		}
		for i := range pod.EphemeralContainers {
			if !yield(Container{(*corev1.Container)(&pod.EphemeralContainers[i].EphemeralContainerCommon), "ephemeralContainers", i}) {
				return
			}
		}
	}
}
