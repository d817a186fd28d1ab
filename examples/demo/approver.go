package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"

	"github.com/vestibule/vestibule/initialization"
	samplev1 "github.com/vestibule/vestibule/internal/sample/api/v1"
)

// approve plays Bob: once the scan has passed "web", he reads its review and passes it.
func (s *story) approve(ctx context.Context) error {
	path := func(r *rest.Request) *rest.Request {
		return r.Namespace(metav1.NamespaceDefault).Resource(workloads.Resource).Name("web").SubResource(initialization.ReviewSubresource).Param("step", approvalName)
	}
	selector := fmt.Sprintf("%s%s,!%[1]s%[3]s", initialization.CheckLabelPrefix, approvalName, scanName)
	var data []byte
	err := wait.PollUntilContextCancel(ctx, pollInterval, true, func(ctx context.Context) (bool, error) {
		list, err := s.client.List(ctx, metav1.ListOptions{LabelSelector: selector})
		if err == nil && len(list.Items) > 0 {
			data, err = path(s.approver.Get()).DoRaw(ctx)
		}
		return data != nil, err
	})
	var review admissionv1.AdmissionReview
	var w samplev1.Workload
	if err := cmp.Or(err, json.Unmarshal(data, &review)); err != nil {
		return err
	}
	if err := json.Unmarshal(review.Request.Object.Raw, &w); err != nil {
		return err
	}
	s.log.say(approver, "reads the %s by %s, with %s, and approves it", strings.ToLower(string(review.Request.Operation)), review.Request.UserInfo.Username, images(&w))
	review.Request, review.Response = nil, &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
	if data, err = json.Marshal(review); err != nil {
		return err
	}
	return path(s.approver.Post()).Body(data).Do(ctx).Error()
}
