package admit

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/klog/v2"
)

// MaxBodyBytes is the size of the largest review that a Handler reads. It has
// room for two objects of the largest size that an API server accepts.
const MaxBodyBytes = 16 << 20

// Handler serves admitters and admission plugins as AdmissionReview v1
// webhooks, each at /mutate/NAME or /validate/NAME. The zero value is ready
// for use. Add everything before serving.
type Handler struct {
	// Scheme holds the Go types that plugins given to AddPlugin expect. Objects
	// of other kinds reach them as *unstructured.Unstructured. The default is
	// client-go's scheme, which holds the types of k8s.io/api.
	Scheme *runtime.Scheme

	webhooks []*webhook
}

// webhook is one phase of an admitter or a plugin.
type webhook struct {
	name       string
	validating bool
	rules      []registrationv1.RuleWithOperations
	// typed says to decode objects through the Handler's scheme.
	typed bool
	run   func(context.Context, admission.Attributes, admission.ObjectInterfaces) error
}

func (w *webhook) path() string {
	if w.validating {
		return "/validate/" + w.name
	}
	return "/mutate/" + w.name
}

// Add serves an admitter under a webhook's name, which is a domain of three or
// more segments. A mutator and a validator may share a name.
func (h *Handler) Add(name string, admitter Admitter) error {
	b, err := bind(admitter)
	if err != nil {
		return fmt.Errorf("webhook %q: %w", name, err)
	}
	b.name = name
	return h.add(&webhook{
		name:       name,
		validating: b.resource.validating,
		rules:      []registrationv1.RuleWithOperations{b.resource.rule()},
		run:        b.run,
	})
}

// AddPlugin serves an admission plugin, already initialized, in each phase that
// it implements. The resources become the webhook's rules; one without
// Operations gets all that the plugin handles.
//
// The plugin's warnings and audit annotations are passed on. An API server puts
// the webhook's name before an annotation's key, so the key's own prefix is cut.
func (h *Handler) AddPlugin(name string, plugin admission.Interface, resources ...Resource) error {
	if len(resources) == 0 {
		return fmt.Errorf("webhook %q: name at least one resource", name)
	}
	_, mutates := plugin.(admission.MutationInterface)
	_, validates := plugin.(admission.ValidationInterface)
	if !mutates && !validates {
		return fmt.Errorf("webhook %q: %T neither mutates nor validates", name, plugin)
	}
	if err := admission.ValidateInitialization(plugin); err != nil {
		return fmt.Errorf("webhook %q: %w", name, err)
	}

	var rules []registrationv1.RuleWithOperations
	for _, resource := range resources {
		if err := resource.validate(); err != nil {
			return fmt.Errorf("webhook %q: %w", name, err)
		}
		if len(resource.Operations) == 0 {
			resource.Operations = slices.DeleteFunc(slices.Clone(allOperations), func(o admission.Operation) bool { return !plugin.Handles(o) })
		}
		rules = append(rules, resource.rule())
	}
	// This skips the operations that the plugin does not handle, and puts its annotations in the request's audit event.
	audited := admission.WithAudit(plugin)
	var webhooks []*webhook
	if mutates {
		webhooks = append(webhooks, &webhook{name: name, rules: rules, typed: true, run: audited.(admission.MutationInterface).Admit})
	}
	if validates {
		webhooks = append(webhooks, &webhook{name: name, validating: true, rules: rules, typed: true, run: audited.(admission.ValidationInterface).Validate})
	}
	return h.add(webhooks...)
}

func (h *Handler) add(webhooks ...*webhook) error {
	for _, w := range webhooks {
		if errs := validation.IsFullyQualifiedName(field.NewPath("name"), w.name); len(errs) > 0 {
			return fmt.Errorf("webhook %q: %w", w.name, errs.ToAggregate())
		}
		if h.find(w.path()) != nil {
			return fmt.Errorf("webhook %q: %s is already served", w.name, w.path())
		}
	}
	h.webhooks = append(h.webhooks, webhooks...)
	return nil
}

func (h *Handler) find(path string) *webhook {
	for _, w := range h.webhooks {
		if w.path() == path {
			return w
		}
	}
	return nil
}

// noTypes leaves every object unstructured.
var noTypes = runtime.NewScheme()

func (h *Handler) schemeFor(w *webhook) *runtime.Scheme {
	switch {
	case !w.typed:
		return noTypes
	case h.Scheme != nil:
		return h.Scheme
	}
	return scheme.Scheme
}

// ServeHTTP answers an AdmissionReview. A body larger than MaxBodyBytes gets a
// 413 without being read to its end.
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	hook := h.find(r.URL.Path)
	if hook == nil {
		http.NotFound(w, r)
		return
	}
	if r.Method != http.MethodPost {
		w.Header().Set("Allow", http.MethodPost)
		http.Error(w, "POST an AdmissionReview", http.StatusMethodNotAllowed)
		return
	}
	review, err := readReview(w, r)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		http.Error(w, fmt.Sprintf("the body is larger than %d bytes", MaxBodyBytes), http.StatusRequestEntityTooLarge)
		return
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	response := hook.review(r.Context(), review.Request, h.schemeFor(hook))
	w.Header().Set("Content-Type", runtime.ContentTypeJSON)
	if err := json.NewEncoder(w).Encode(admissionv1.AdmissionReview{TypeMeta: review.TypeMeta, Response: response}); err != nil {
		klog.FromContext(r.Context()).Error(err, "Cannot send the admission response", "webhook", hook.name)
	}
}

func readReview(w http.ResponseWriter, r *http.Request) (*admissionv1.AdmissionReview, error) {
	if r.ContentLength > MaxBodyBytes {
		return nil, &http.MaxBytesError{Limit: MaxBodyBytes}
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, MaxBodyBytes))
	if err != nil {
		return nil, err
	}
	review := &admissionv1.AdmissionReview{}
	if err := utiljson.Unmarshal(body, review); err != nil {
		return nil, fmt.Errorf("the body is not an AdmissionReview in JSON: %w", err)
	}
	if review.GroupVersionKind() != admissionv1.SchemeGroupVersion.WithKind("AdmissionReview") || review.Request == nil {
		return nil, fmt.Errorf("the body is not an AdmissionReview of %s with a request", admissionv1.SchemeGroupVersion)
	}
	return review, nil
}
