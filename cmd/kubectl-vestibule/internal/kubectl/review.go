package kubectl

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"github.com/vestibule/vestibule/initialization"
)

// review is what the server asks of one check.
type review struct {
	*admissionv1.AdmissionRequest
	// target is in the version of the objects.
	target target
	// before is nil for a create.
	before, after *unstructured.Unstructured
}

// review gets that of the named check, or of any for no name. A change comes in the version in
// which it was sent: in another, its fields cannot be told from those of later writes.
func (c *cluster) review(ctx context.Context, t target, check string) (*review, error) {
	r, err := c.reviewIn(ctx, t, check)
	if err != nil || r.before == nil || r.RequestResource.Version == t.Version {
		return r, err
	}
	t.Version = r.RequestResource.Version
	return c.reviewIn(ctx, t, check)
}

func (c *cluster) reviewIn(ctx context.Context, t target, check string) (*review, error) {
	result := t.reviewRequest(c.writer.Get(), check).Do(ctx)
	if err := result.Error(); err != nil {
		return nil, err
	}
	body, _ := result.Raw()
	var got admissionv1.AdmissionReview
	if json.Unmarshal(body, &got) != nil || got.Request == nil || got.Request.RequestResource == nil {
		return nil, errors.New("the server's answer is not an AdmissionReview")
	}
	r := &review{AdmissionRequest: got.Request, target: t, after: &unstructured.Unstructured{}}
	err := r.after.UnmarshalJSON(r.Object.Raw)
	if err == nil && r.Operation == admissionv1.Update {
		r.before = &unstructured.Unstructured{}
		err = r.before.UnmarshalJSON(r.OldObject.Raw)
	}
	if err != nil {
		return nil, fmt.Errorf("reading the review of %s: %w", t, err)
	}
	return r, nil
}

// respond answers the very review that was read. The server refuses that once the check has other content.
func (c *cluster) respond(ctx context.Context, r *review, check string, allowed, override bool, reason string) error {
	body, err := json.Marshal(admissionv1.AdmissionReview{
		TypeMeta: metav1.TypeMeta{APIVersion: admissionv1.SchemeGroupVersion.String(), Kind: "AdmissionReview"},
		Response: &admissionv1.AdmissionResponse{UID: r.UID, Allowed: allowed, Result: &metav1.Status{Message: reason}},
	})
	if err != nil {
		return err
	}
	req := r.target.reviewRequest(c.writer.Post(), check).SetHeader("Content-Type", runtime.ContentTypeJSON).Body(body)
	if override {
		req.Param("override", "true")
	}
	return req.Do(ctx).Error()
}

func (c *cluster) withdraw(ctx context.Context, t target) error {
	return t.reviewRequest(c.writer.Delete(), "").Do(ctx).Error()
}

func (t target) reviewRequest(req *rest.Request, check string) *rest.Request {
	if check != "" {
		req.Param("step", check)
	}
	return t.direct(req).Name(t.name).SubResource(initialization.ReviewSubresource)
}
