// Package scenario holds one set of admitters and what users must see of them,
// so that they are held to the same results in-process and as webhooks.
package scenario

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/admission"

	"github.com/vestibule/vestibule/admit"
)

// Names of the admitters, as plugins and as webhooks.
const (
	Mutator      = "mutator.example.com"
	Patcher      = "patcher.example.com"
	ConfigMapper = "configmaps.example.com"
	Validator    = "validator.example.com"
)

// Gadgets is a custom resource that keeps whatever fields it is given.
var Gadgets = schema.GroupVersionResource{Group: "example.com", Version: "v1", Resource: "gadgets"}

// CRD serves Gadgets, in v1 and v2.
func CRD() *apiextensionsv1.CustomResourceDefinition {
	anything := &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object", XPreserveUnknownFields: new(true)}}
	return &apiextensionsv1.CustomResourceDefinition{
		ObjectMeta: metav1.ObjectMeta{Name: Gadgets.GroupResource().String()},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: Gadgets.Group,
			Names: apiextensionsv1.CustomResourceDefinitionNames{Plural: Gadgets.Resource, Kind: "Gadget"},
			Scope: apiextensionsv1.NamespaceScoped,
			Versions: []apiextensionsv1.CustomResourceDefinitionVersion{
				{Name: "v1", Served: true, Storage: true, Schema: anything},
				{Name: "v2", Served: true, Schema: anything},
			},
		},
	}
}

// gadget knows only some of a gadget's fields.
type gadget struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Known  string         `json:"known,omitempty"`
		Size   int            `json:"size"`
		Values map[string]any `json:"values,omitempty"`
		Deep   struct {
			On    *bool   `json:"on,omitempty"`
			Count *int    `json:"count,omitempty"`
			Text  *string `json:"text,omitempty"`
		} `json:"deep"`
	} `json:"spec"`
}

func gadgets(operations ...admission.Operation) admit.Resource {
	return admit.Resource{Group: Gadgets.Group, Version: Gadgets.Version, Names: []string{Gadgets.Resource}, Operations: operations}
}

// Admitters returns the admitters by name. What each does depends on the object's name.
func Admitters() map[string]admit.Admitter {
	return map[string]admit.Admitter{
		Mutator:      admit.Mutate(gadgets(admission.Create), mutate),
		Patcher:      patcher{},
		ConfigMapper: admit.Mutate(admit.Resource{Version: "v1", Names: []string{"configmaps"}}, mutateConfigMap),
		Validator:    admit.Validate(gadgets(admission.Create, admission.Update, admission.Delete), validate),
	}
}

func mutate(_ context.Context, req *admit.Request, obj, _ *gadget) error {
	switch obj.Name {
	case "unknown-fields":
		metav1.SetMetaDataLabel(&obj.ObjectMeta, "added", "yes")
		obj.Spec.Known = ""
	case "zero-values":
		metav1.SetMetaDataAnnotation(&obj.ObjectMeta, "example.com/a", "")
		obj.Spec.Deep.On, obj.Spec.Deep.Count, obj.Spec.Deep.Text = new(false), new(0), new("")
		obj.Spec.Values["null"] = nil
	case "other-version":
		obj.Spec.Known = "seen as " + obj.APIVersion
	case "request":
		req.Warnf("%s %s %s/%s,\ndry run %t", req.Operation, req.Resource, req.Namespace, req.Name, req.DryRun)
		obj.Spec.Known = req.User.GetName()
	case "mutator-panics":
		panic("secret")
	}
	return nil
}

func mutateConfigMap(_ context.Context, _ *admit.Request, obj, _ *corev1.ConfigMap) error {
	if obj.Name == "built-in" {
		metav1.SetMetaDataLabel(&obj.ObjectMeta, "example.com/a", "")
		obj.Immutable = new(false)
		delete(obj.Data, "removed")
	}
	return nil
}

type patcher struct{ admit.DefaultMutator }

func (patcher) Resource() admit.Resource { return gadgets() }

func (patcher) Create(_ context.Context, req *admit.Request, obj runtime.Object) (admit.Patch, error) {
	switch {
	case req.Name == "bad-patch":
		return admit.Patch{{Op: admit.OpTest, Path: "/spec/size", Value: 0}}, nil
	case req.Name != "six-operations" || len(obj.(metav1.Object).GetLabels()) > 0:
		return nil, nil
	}
	return admit.Patch{
		{Op: admit.OpTest, Path: "/spec/a", Value: 0},
		{Op: admit.OpAdd, Path: admit.Pointer("metadata", "labels", "example.com/a"), Value: ""},
		{Op: admit.OpAdd, Path: "/spec/off", Value: false},
		{Op: admit.OpCopy, From: "/spec/a", Path: "/spec/copied"},
		{Op: admit.OpReplace, Path: "/spec/a", Value: nil},
		{Op: admit.OpMove, From: "/spec/b", Path: "/spec/moved"},
		{Op: admit.OpRemove, Path: "/spec/c"},
	}, nil
}

func validate(_ context.Context, req *admit.Request, obj, old *gadget) error {
	switch {
	case req.Operation == admission.Delete:
		if old.Spec.Known == "protected" {
			return fmt.Errorf("%s is protected", old.Name)
		}
	case obj.Name == "validator-panics":
		panic("secret")
	case obj.Name == "invalid":
		return apierrors.NewInvalid(obj.GroupVersionKind().GroupKind(), obj.Name, field.ErrorList{field.Required(field.NewPath("spec", "known"), "")})
	case obj.Spec.Size > 10 && (old != nil || obj.Name != "terminating"): // that one is older than the rule
		return errors.New("spec.size is over 10")
	}
	return nil
}
