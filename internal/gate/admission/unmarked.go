package admission

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/codec/metadata"
	"github.com/vestibule/vestibule/internal/gate/rules"
)

// unmarked keeps our labels, annotations and finalizers from validating policies and webhooks, which need not know of them.
// Their selectors still see the label, so that one can wait for an initializer's output. Upstream matches
// selectors with the request's object, and evaluates what it converts that to, so the two can differ.
type unmarked struct{ admission.Interface }

func (u unmarked) Validate(ctx context.Context, a admission.Attributes, o admission.ObjectInterfaces) error {
	if isMarked(a.GetObject()) || isMarked(a.GetOldObject()) {
		a, o = unconvertedAttributes{a}, unmarkingInterfaces{o}
	}
	return validate(ctx, u.Interface, a, o)
}

func isPending(object runtime.Object) bool {
	obj := metaOf(object)
	return obj != nil && initialization.IsPending(obj)
}

// isMarked reports whether the object is pending, has a staged change, or has a record of its checks.
func isMarked(object runtime.Object) bool {
	obj := metaOf(object)
	if obj == nil {
		return false
	}
	_, staged := metadata.Annotation(obj, initialization.Staged)
	_, checked := metadata.Annotation(obj, initialization.Checked)
	return staged || checked || initialization.IsPending(obj)
}

type unconvertedAttributes struct{ admission.Attributes }

func (a unconvertedAttributes) GetObject() runtime.Object { return unconvert(a.Attributes.GetObject()) }

func (a unconvertedAttributes) GetOldObject() runtime.Object {
	return unconvert(a.Attributes.GetOldObject())
}

// unconverted has an object's metadata and no kind, so that it is never used without being converted.
type unconverted struct{ runtime.Object }

func unconvert(object runtime.Object) runtime.Object {
	if !isMarked(object) {
		return object
	}
	return unconverted{object}
}

func (unconverted) GetObjectKind() schema.ObjectKind { return schema.EmptyObjectKind }
func (u unconverted) GetObjectMeta() metav1.Object   { return metaOf(u.Object) }

type unmarkingInterfaces struct{ admission.ObjectInterfaces }

func (o unmarkingInterfaces) GetObjectConvertor() runtime.ObjectConvertor {
	return unmarkingConvertor{o.ObjectInterfaces.GetObjectConvertor()}
}

type unmarkingConvertor struct{ runtime.ObjectConvertor }

func (c unmarkingConvertor) Convert(in, out, context any) error {
	if marked, ok := in.(unconverted); ok {
		object := marked.DeepCopyObject()
		obj := metaOf(object)
		rules.Marks{}.Stamp(obj)
		rules.DropCleanUp(obj)
		in = object
	}
	return c.ObjectConvertor.Convert(in, out, context)
}
