package admit

import (
	"context"
	"errors"
	"fmt"
	"slices"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/predicates/rules"
	"k8s.io/apiserver/pkg/warning"

	"github.com/vestibule/vestibule/internal/codec/plaintext"
)

// binding runs one Admitter on admission attributes, for a plugin or a webhook.
type binding struct {
	name       string
	admitter   Admitter
	resource   Resource
	operations []admission.Operation
	// rule matches the resource in every version.
	rule registrationv1.RuleWithOperations
}

func bind(admitter Admitter) (*binding, error) {
	if admitter == nil {
		return nil, errors.New("an admitter is nil")
	}
	resource := admitter.Resource()
	b := &binding{
		name:       fmt.Sprintf("%T", implementation(admitter)),
		admitter:   admitter,
		resource:   resource,
		operations: resource.operations(),
		rule:       resource.rule(),
	}
	b.rule.APIVersions = []string{wildcard}
	if err := resource.validate(); err != nil {
		return nil, fmt.Errorf("%s: %w", b.name, err)
	}
	return b, nil
}

func (b *binding) run(ctx context.Context, a admission.Attributes, o admission.ObjectInterfaces) error {
	if matcher := (rules.Matcher{Rule: b.rule, Attr: a}); !matcher.Matches() {
		return nil
	}
	kind, ok := b.kindFor(a, o)
	if !ok || !b.resource.IncludeFinalization && isFinalization(a) {
		return nil
	}
	if err := withoutPanic(ctx, b.name, func() error { return b.admit(ctx, a, o, kind) }); err != nil {
		return refusal(b.name, a, err)
	}
	return nil
}

// kindFor returns the kind in which the admitter wants the request's objects.
// It returns false if a wildcard matched a resource that lacks that version.
func (b *binding) kindFor(a admission.Attributes, o admission.ObjectInterfaces) (schema.GroupVersionKind, bool) {
	version := b.resource.Version
	if version == wildcard || version == a.GetResource().Version {
		return a.GetKind(), true
	}
	if mapper := o.GetEquivalentResourceMapper(); mapper != nil {
		if kind := mapper.KindFor(a.GetResource().GroupResource().WithVersion(version), a.GetSubresource()); !kind.Empty() {
			return kind, true
		}
	}
	// The version is not served, but the server may still convert to it. If
	// not, the request fails: another version must be no way around a rule.
	return a.GetKind().GroupKind().WithVersion(version), !b.resource.hasWildcard()
}

func (b *binding) admit(ctx context.Context, a admission.Attributes, o admission.ObjectInterfaces, kind schema.GroupVersionKind) error {
	document, obj, err := convertTo(a.GetObject(), kind, b.resource.ObjectType, o)
	if err != nil {
		return err
	}
	_, old, err := convertTo(a.GetOldObject(), kind, b.resource.ObjectType, o)
	if err != nil {
		return err
	}

	req := newRequest(a)
	patch, err := b.dispatch(ctx, req, obj, old)
	for _, text := range req.Warnings {
		warning.AddWarning(ctx, "", plaintext.Line(text))
	}
	if err != nil || len(patch) == 0 {
		return err
	}
	if obj == nil || b.resource.validating {
		return apierrors.NewInternalError(errors.New("a patch was returned where nothing can be changed"))
	}
	if document, err = patch.apply(document); err != nil {
		return apierrors.NewInternalError(fmt.Errorf("the patch does not apply: %w", err))
	}
	if err := overwrite(document, kind, a.GetObject(), o); err != nil {
		return apierrors.NewInternalError(fmt.Errorf("the patched object is not a %s: %w", kind.Kind, err))
	}
	return nil
}

func (b *binding) dispatch(ctx context.Context, req *Request, obj, old runtime.Object) (Patch, error) {
	switch {
	case req.Operation == admission.Create && obj != nil:
		return b.admitter.Create(ctx, req, obj)
	case req.Operation == admission.Update && obj != nil && old != nil:
		return b.admitter.Update(ctx, req, obj, old)
	case req.Operation == admission.Delete && old != nil:
		return b.admitter.Delete(ctx, req, old)
	case req.Operation == admission.Connect && obj != nil:
		return b.admitter.Connect(ctx, req, obj)
	}
	return nil, apierrors.NewInternalError(fmt.Errorf("the server passed no object for this %s", req.Operation))
}

func newRequest(a admission.Attributes) *Request {
	return &Request{
		User:        a.GetUserInfo(),
		Operation:   a.GetOperation(),
		Resource:    a.GetResource().GroupResource(),
		Subresource: a.GetSubresource(),
		Namespace:   a.GetNamespace(),
		Name:        objectName(a),
		DryRun:      a.IsDryRun(),
	}
}

// objectName looks in the objects too: the deletion of a collection has no name.
func objectName(a admission.Attributes) string {
	if a.GetName() != "" {
		return a.GetName()
	}
	for _, obj := range slices.DeleteFunc([]runtime.Object{a.GetObject(), a.GetOldObject()}, isNil) {
		if accessor, err := meta.Accessor(obj); err == nil {
			return accessor.GetName()
		}
	}
	return ""
}
