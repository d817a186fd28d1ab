package review

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/audit"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/storage"
	kjson "sigs.k8s.io/json"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/codec/manifest"
	"github.com/vestibule/vestibule/internal/codec/plaintext"
	"github.com/vestibule/vestibule/internal/gate/reply"
	"github.com/vestibule/vestibule/internal/gate/rules"
)

// MaxBytes is the largest review that is read, which is the server's limit for any request.
const MaxBytes = 3 << 20

// Wrap returns the handler inside a server's chain, with the subresource on everything that the server stores.
// The chain has authorized, and audits, each request.
func (s *Service) Wrap(api http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		info, ok := request.RequestInfoFrom(req.Context())
		if !ok || info.Subresource != initialization.ReviewSubresource || len(info.Parts) != 3 ||
			s.Tracker.Backend(schema.GroupResource{Group: info.APIGroup, Resource: info.Resource}) == nil {
			api.ServeHTTP(w, req)
			return
		}
		if err := s.serve(w, req, info); err != nil {
			status := responsewriters.ErrorToAPIStatus(err)
			audit.AuditContextFrom(req.Context()).LogResponseObject(status, nil)
			responsewriters.WriteRawJSON(int(status.Code), status, w)
		}
	})
}

func (s *Service) serve(w http.ResponseWriter, req *http.Request, info *request.RequestInfo) error {
	ctx, query := req.Context(), req.URL.Query()
	resource := schema.GroupResource{Group: info.APIGroup, Resource: info.Resource}
	if info.Verb != "get" && info.Verb != "create" && info.Verb != "delete" {
		return apierrors.NewMethodNotSupported(resource, info.Verb)
	}
	sent, err := readBody(w, req)
	if err != nil {
		return err
	}
	if query.Has("dryRun") || len(sent.DryRun) > 0 {
		return apierrors.NewBadRequest("the subresource " + initialization.ReviewSubresource + " has no dry run")
	}
	subject, err := s.find(ctx, resource, info)
	if err != nil {
		return err
	}
	caller, ok := request.UserFrom(ctx)
	if !ok {
		caller = &user.DefaultInfo{Name: user.Anonymous}
	}

	switch info.Verb {
	case "get":
		err = s.get(w, subject, query.Get("step"), info.APIVersion)
	case "delete":
		if _, _, err = s.Tracker.Decide(ctx, subject.Backend, subject.Ref, rules.Withdraw{User: caller}); err == nil {
			succeed(w, http.StatusOK)
		}
	default:
		override, _ := strconv.ParseBool(query.Get("override"))
		a := Answer{Writer: rules.Writer{User: caller}, AdmissionResponse: sent.Response, Version: info.APIVersion, Override: override}
		if err = s.post(ctx, subject, query.Get("step"), a); err == nil {
			succeed(w, http.StatusCreated)
		}
	}
	err = reply.Change{Resource: resource, Name: info.Name}.Refusal(err)
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok && apierrors.IsConflict(err) && info.Verb != "create" {
		status.ErrStatus.Code, status.ErrStatus.Reason = http.StatusNotFound, metav1.StatusReasonNotFound // There is no such review.
	}
	return err
}

// body has what is read of an AdmissionReview, or of DeleteOptions.
type body struct {
	Response *admissionv1.AdmissionResponse `json:"response"`
	DryRun   []string                       `json:"dryRun"`
}

func readBody(w http.ResponseWriter, req *http.Request) (sent body, err error) {
	data, err := io.ReadAll(http.MaxBytesReader(w, req.Body, MaxBytes))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return sent, apierrors.NewRequestEntityTooLargeError(fmt.Sprintf("the limit is %d bytes; leave the request out of the review", MaxBytes))
	}
	var documents [][]byte
	if err == nil {
		documents, err = manifest.Documents(bytes.NewReader(data))
	}
	if err == nil && len(documents) > 1 {
		err = fmt.Errorf("it has %d documents", len(documents))
	} else if err == nil && len(documents) == 1 {
		err = kjson.UnmarshalCaseSensitivePreserveInts(documents[0], &sent)
	}
	if err != nil {
		return sent, apierrors.NewBadRequest("the body must be one object in JSON or YAML: " + plaintext.Cut(err.Error(), 200))
	}
	return sent, nil
}

func (s *Service) find(ctx context.Context, resource schema.GroupResource, info *request.RequestInfo) (*Subject, error) {
	missing, namespace := apierrors.NewNotFound(resource, info.Name), info.Namespace
	if resource == corev1.Resource("namespaces") && namespace == info.Name {
		namespace = ""
	}
	b := s.Tracker.Backend(resource)
	if b == nil {
		return nil, missing
	}
	named := b.New()
	if obj, err := meta.Accessor(named); err == nil {
		obj.SetNamespace(namespace)
		obj.SetName(info.Name)
	}
	key, err := b.Key(named)
	if err != nil {
		return nil, missing
	}
	subject, err := s.Read(ctx, resource, key)
	// A cluster-scoped object has the same key under any namespace, in which the caller may have more rights.
	if storage.IsNotFound(err) || err == nil && subject.Meta.GetNamespace() != namespace {
		return nil, missing
	}
	return subject, err
}

func (s *Service) get(w http.ResponseWriter, subject *Subject, step, version string) error {
	turn, err := subject.Stored.Turn(step)
	if err != nil {
		return err
	}
	review, err := s.Request(subject, turn, version)
	if err == nil {
		responsewriters.WriteRawJSON(http.StatusOK, review, w)
	}
	return err
}

func (s *Service) post(ctx context.Context, subject *Subject, step string, a Answer) error {
	if a.AdmissionResponse == nil || a.UID == "" {
		return invalid("uid", "the body must be an AdmissionReview whose response has the uid of its request")
	}
	for _, turn := range subject.Stored.Turns() {
		if turn.Name == step || step == "" && turn.UID == a.UID {
			return s.Answer(ctx, subject, turn, a)
		}
	}
	if _, err := subject.Stored.Turn(step); err != nil {
		return err
	}
	return rules.ErrStale
}

func succeed(w http.ResponseWriter, code int) {
	responsewriters.WriteRawJSON(code, &metav1.Status{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}, Status: metav1.StatusSuccess, Code: int32(code)}, w)
}

// Resolver knows a namespace's own admissionreview, which upstream's takes for a resource in that namespace.
type Resolver struct{ request.RequestInfoResolver }

// NewRequestInfo implements [request.RequestInfoResolver].
func (r Resolver) NewRequestInfo(req *http.Request) (*request.RequestInfo, error) {
	info, err := r.RequestInfoResolver.NewRequestInfo(req)
	if err != nil || info.Resource != initialization.ReviewSubresource || info.APIGroup != "" || info.Namespace == "" || len(info.Parts) != 1 {
		return info, err
	}
	asStatus := req.WithContext(req.Context())
	asStatus.URL = &url.URL{Path: "/" + info.APIPrefix + "/" + info.APIVersion + "/namespaces/" + info.Namespace + "/status"}
	if info, err = r.RequestInfoResolver.NewRequestInfo(asStatus); err == nil {
		info.Path, info.Subresource, info.Parts[2] = req.URL.Path, initialization.ReviewSubresource, initialization.ReviewSubresource
	}
	return info, err
}
