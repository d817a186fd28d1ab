package workload

import (
	"fmt"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/vestibule/vestibule/internal/codec/overlay"
	public "github.com/vestibule/vestibule/plugin/workload"
)

// decode copies the parts of an unstructured object into k8s.io/api types.
func (l *layout) decode(u *unstructured.Unstructured) (View, error) {
	if l.isClaim {
		claim := &corev1.PersistentVolumeClaim{}
		return claimView(claim), decodeField(u, path{}, claim)
	}
	var (
		parts    public.Parts
		pod      *corev1.PodSpec
		template corev1.PodTemplateSpec
	)
	if err := decodeField(u, l.pod, &pod); err != nil {
		return View{}, err
	}
	if pod != nil {
		if err := decodeField(u, l.meta, &template.ObjectMeta); err != nil {
			return View{}, err
		}
		template.Spec, parts.PodTemplate = *pod, &template
	}
	if err := decodeField(u, l.claims, &parts.ClaimTemplates); err != nil {
		return View{}, err
	}
	if err := decodeField(u, l.replicas, &parts.Replicas); err != nil {
		return View{}, err
	}
	return l.view(u, parts)
}

// decodeField goes through JSON because, unlike the unstructured converter,
// that names the field at fault and refuses a number that overflows.
func decodeField[T any](u *unstructured.Unstructured, at path, into *T) error {
	if at == nil {
		return nil
	}
	value, _, err := unstructured.NestedFieldNoCopy(u.Object, at...)
	var data []byte
	if err == nil {
		data, err = json.Marshal(value)
	}
	if err == nil {
		err = json.Unmarshal(data, into)
	}
	if err == nil {
		return nil
	}
	if len(at) > 0 {
		err = fmt.Errorf("%s: %w", at.field(), err)
	}
	return apierrors.NewBadRequest(fmt.Sprintf("%s %q is malformed: %v", u.GetKind(), u.GetName(), err))
}

// deepCopy copies a view that decode made.
func (v View) deepCopy() View {
	if v.Pod != nil {
		v.Pod, v.PodMeta = v.Pod.DeepCopy(), v.PodMeta.(*metav1.ObjectMeta).DeepCopy()
	}
	v.Claims = slices.Clone(v.Claims)
	for i := range v.Claims {
		v.Claims[i].PersistentVolumeClaim = v.Claims[i].DeepCopy()
	}
	return v
}

// encode writes the difference between two views into the object they came from.
func (l *layout) encode(u *unstructured.Unstructured, before, after View) error {
	if after.Pod != nil {
		if err := encodeField(&u.Object, l.pod, before.Pod, after.Pod); err != nil {
			return err
		}
		if err := encodeField(&u.Object, l.meta, before.PodMeta, after.PodMeta); err != nil {
			return err
		}
	}
	if l.isClaim {
		return encodeField(&u.Object, nil, before.Claims[0].PersistentVolumeClaim, after.Claims[0].PersistentVolumeClaim)
	}
	for i, claim := range after.Claims {
		list, _, _ := unstructured.NestedFieldNoCopy(u.Object, l.claims...)
		entry, _ := list.([]any)[i].(map[string]any)
		if entry == nil {
			continue // a null, which is validation's to refuse
		}
		if err := encodeField(&entry, nil, before.Claims[i].PersistentVolumeClaim, claim.PersistentVolumeClaim); err != nil {
			return err
		}
		list.([]any)[i] = entry
	}
	return nil
}

func encodeField[T any](object *map[string]any, at path, before, after T) error {
	if reflect.DeepEqual(before, after) {
		return nil
	}
	from, err := runtime.DefaultUnstructuredConverter.ToUnstructured(before)
	if err != nil {
		return apierrors.NewInternalError(err)
	}
	to, err := runtime.DefaultUnstructuredConverter.ToUnstructured(after)
	if err != nil {
		return apierrors.NewInternalError(err)
	}
	for _, name := range slices.Backward(at) {
		from, to = map[string]any{name: from}, map[string]any{name: to}
	}
	*object = overlay.Merge(*object, from, to)
	return nil
}
