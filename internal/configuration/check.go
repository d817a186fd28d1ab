package configuration

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"slices"
	"strings"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/utils/ptr"

	"github.com/vestibule/vestibule/apis/v1alpha1"
	"github.com/vestibule/vestibule/initialization"
)

// A Check is one configured check, as it concerns one resource.
type Check struct {
	// Unopened has its name and policy.
	Unopened initialization.Check
	// Definition is a digest of all that it says, and Origin where an administrator finds it.
	Definition, Origin string
	// Version is the one in which it compares objects, or "" for the storage version.
	Version string
	// Fields are the paths that it guards, or nil for the default.
	Fields [][]string

	store     *Store
	candidate candidate
}

// Schemas knows the served form of each resource.
type Schemas interface {
	// Has reports whether the resource has the version and, in that, the field at the path, which may be empty.
	Has(resource schema.GroupResource, version string, path []string) bool
}

// MayCheck reports whether a check covers the resource, or the store cannot tell.
func (s *Store) MayCheck(resource schema.GroupResource) bool {
	current := s.current.Load()
	return current.err != nil || current.reached < s.expected.Load() || len(current.checks.candidates(resource)) > 0
}

// IsLost reports whether the configuration was known, and cannot be read now.
func (s *Store) IsLost() bool {
	current := s.current.Load()
	return current.err != nil && current.once
}

// Checks returns those whose rules cover a resource. With wait, it fails while the configuration is unknown, and otherwise it goes by the last that was.
func (s *Store) Checks(ctx context.Context, resource schema.GroupResource, wait bool) ([]Check, error) {
	current := s.current.Load()
	if wait {
		var err error
		if current, err = s.loaded(ctx); err != nil {
			return nil, err
		}
	}
	candidates := current.checks.candidates(resource)
	checks := make([]Check, len(candidates))
	for i, c := range candidates {
		checks[i] = Check{
			Unopened: initialization.Check{Step: c.step, Approvals: c.approvals}, Definition: c.definition, Origin: c.origin,
			Version: versionOf(s.Schemas, resource, c.covering), store: s, candidate: c,
		}
		if len(unknownFields(s.Schemas, resource, checks[i].Version, c.fields)) == 0 {
			checks[i].Fields = c.fields
		}
	}
	return checks, nil
}

// versionOf returns the first version that the rules name and the resource has, or "".
func versionOf(schemas Schemas, resource schema.GroupResource, rules []admissionregistrationv1.Rule) string {
	for _, rule := range rules {
		for _, version := range rule.APIVersions {
			if version != wildcard && schemas.Has(resource, version, nil) {
				return version
			}
		}
	}
	return ""
}

func unknownFields(schemas Schemas, resource schema.GroupResource, version string, fields [][]string) (unknown []string) {
	for _, path := range fields {
		if version == "" || !schemas.Has(resource, version, path) {
			unknown = append(unknown, strings.Join(path, "."))
		}
	}
	return unknown
}

// HasConditions reports whether more than labels decide which objects it matches.
func (c Check) HasConditions() bool { return len(c.candidate.conditions) > 0 }

// A Matcher matches checks against one object, taken alone. Their conditions share one budget.
type Matcher struct {
	// Attributes have the object, and no old one.
	Attributes admission.Attributes
	// Hideable is false for a resource whose storage is not ours.
	Hideable bool
	// InVersion returns the object in a [Check.Version], with its kind.
	InVersion func(version string) (runtime.Object, error)

	request *request
}

// Match reports whether the check matches. A check that cannot tell does, since a writer can break a condition
// at will. Broken is then the refusal of a write that needs it, unless its failurePolicy is Ignore.
func (m *Matcher) Match(ctx context.Context, c Check) (matches bool, broken, err error) {
	if m.request == nil {
		m.request = c.store.newRequest(m.Attributes, nil, m.Hideable)
	}
	r := m.request
	r.inVersion = func() (*admission.VersionedAttributes, error) {
		object, err := m.InVersion(c.Version)
		if err != nil {
			return nil, err
		}
		a, kind := m.Attributes, object.GetObjectKind().GroupVersionKind()
		return admission.NewVersionedAttributes(admission.NewAttributesRecord(object, nil, kind, a.GetNamespace(), a.GetName(),
			a.GetResource(), "", a.GetOperation(), nil, a.IsDryRun(), a.GetUserInfo()), kind, nil)
	}
	result, err := r.match(ctx, c.candidate)
	switch {
	case apierrors.IsForbidden(err):
		return true, err, nil
	case result != missed && !m.Hideable:
		return true, r.refuse(c.candidate, errNotHideable), nil
	}
	return result != missed, nil, err
}

// Webhook returns how to call a step's webhook, and the version in which it wants objects, or "" for the request's.
// If the one with which the step began is gone, one that has taken its name stands in.
func (s *Store) Webhook(resource schema.GroupResource, step initialization.Step, isCheck bool) (_ *admissionregistrationv1.WebhookClientConfig, version string) {
	current := s.current.Load()
	x := current.index
	if isCheck {
		x = current.checks
	}
	named := slices.DeleteFunc(slices.Clone(x.candidates(resource)), func(c candidate) bool { return c.step.Name != step.Name || c.webhook == nil || !c.runnable })
	if len(named) == 0 {
		return nil, ""
	}
	c := named[max(slices.IndexFunc(named, func(c candidate) bool { return c.step.Webhook == step.Webhook }), 0)]
	return c.webhook, versionOf(s.Schemas, resource, c.covering)
}

func compileCheck(check v1alpha1.Check, origin string, path *field.Path) *entry {
	check = *check.DeepCopy()
	e := compile(v1alpha1.Initializer{
		Name: check.Name, Rules: check.Rules, NamespaceSelector: check.NamespaceSelector, ObjectSelector: check.ObjectSelector, MatchConditions: check.MatchConditions,
		TimeoutSeconds: check.TimeoutSeconds, FailurePolicy: check.FailurePolicy, Subjects: check.Subjects, Webhook: check.Webhook, SideEffects: check.SideEffects,
	}, origin, path)
	if errs := validateCheck(check, path); len(errs) > 0 {
		e.invalid, e.runnable = append(e.invalid, errs...), false
	}
	e.isCheck = true
	if len(check.Subjects) > 0 {
		e.approvals, e.step.Quick = ptr.Deref(check.Approvals, 1), false
	}
	for _, dotted := range check.Fields {
		e.fields = append(e.fields, strings.Split(dotted, "."))
	}
	check.Webhook = nil
	e.definition = shortDigest(struct {
		v1alpha1.Check
		Address string
	}{check, e.step.Webhook})
	return e
}

// addressOf is a digest of where a webhook is. A new certificate authority leaves it the same webhook.
func addressOf(webhook *admissionregistrationv1.WebhookClientConfig) string {
	if webhook == nil {
		return ""
	}
	return shortDigest(admissionregistrationv1.WebhookClientConfig{URL: webhook.URL, Service: webhook.Service})
}

func shortDigest[T any](value T) string {
	data, _ := json.Marshal(value) // It is an API type.
	sum := sha256.Sum256(data)
	return base64.RawURLEncoding.EncodeToString(sum[:18])
}
