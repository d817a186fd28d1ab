//go:build e2e

package aggregated

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/testkit"
)

func TestChecks(t *testing.T) {
	t.Parallel()
	ctx, s := t.Context(), newSpace(t)
	check := s.initializer("approve")
	apply(t, `
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: bob, namespace: %[1]s}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "vestibule:workload-reviewer"}
subjects: [{kind: User, name: bob}]
---
apiVersion: vestibule.dev/v1alpha1
kind: InitializerConfiguration
metadata: {name: %[1]s}
checks:
- name: %[2]s
  rules: [{apiGroups: [sample.vestibule.dev], apiVersions: [v1], resources: [workloads]}]
  namespaceSelector: %[3]s
  subjects: [{kind: User, name: bob}]`, s.name, check, s.selector())

	alice, bob := restClient(host.User("alice")), restClient(host.User("bob"))
	in := func(r *rest.Request) *rest.Request {
		return r.Namespace(s.name).Resource(workloadResource.Resource).MaxRetries(0)
	}
	review := func(r *rest.Request) *rest.Request {
		return in(r).Name("web").SubResource(initialization.ReviewSubresource).Param("step", check)
	}
	testkit.Until(t, "a create needs the check", func() bool {
		return strings.Contains(fmt.Sprint(in(alice.Post()).Param("dryRun", metav1.DryRunAll).Body(workload("probe")).Do(ctx).Warnings()), check)
	})

	// hold sends a write, and returns its reply to come, with the answer that would pass it.
	hold := func(write *rest.Request) (<-chan rest.Result, []byte) {
		t.Helper()
		reply := make(chan rest.Result, 1)
		go func() { reply <- write.Do(ctx) }()
		var open admissionv1.AdmissionReview
		testkit.Eventually(t, func() error {
			data, err := review(bob.Get()).DoRaw(ctx)
			if err != nil {
				return err
			}
			return json.Unmarshal(data, &open)
		})
		testkit.Equal(t, "the requester", "alice", open.Request.UserInfo.Username)
		testkit.Equal(t, "the replies before an answer", 0, len(reply))
		pass, err := json.Marshal(admissionv1.AdmissionReview{Response: &admissionv1.AdmissionResponse{UID: open.Request.UID, Allowed: true}})
		testkit.Must(t, err)
		return reply, pass
	}
	approve := func(write *rest.Request, wantCode int) {
		t.Helper()
		reply, pass := hold(write)
		testkit.Must(t, testkit.Refusal(review(alice.Post()).Body(pass).Do(ctx).Error(), http.StatusForbidden, "cannot create"))
		testkit.Must(t, review(bob.Post()).SetHeader("Content-Type", "application/json").Body(pass).Do(ctx).Error())
		var code int
		testkit.Must(t, testkit.Receive(t, reply).StatusCode(&code).Error())
		testkit.Equal(t, "the code", wantCode, code)
	}
	scale := func(by *rest.RESTClient, n int) *rest.Request {
		return in(by.Patch(types.MergePatchType)).Name("web").Body(fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, n))
	}

	approve(in(alice.Post()).Body(workload("web")), http.StatusCreated)
	approve(scale(alice, 2), http.StatusOK)
	testkit.Must(t, testkit.Refusal(scale(bob, 9).Do(ctx).Error(), http.StatusForbidden, "cannot patch"))

	reply, _ := hold(scale(alice, 3))
	testkit.Must(t, testkit.Refusal(review(bob.Delete()).Do(ctx).Error(), http.StatusForbidden, "cannot delete"))
	testkit.Must(t, review(alice.Delete()).Do(ctx).Error())
	testkit.Must(t, testkit.Refusal(testkit.Receive(t, reply).Error(), http.StatusForbidden, "withdr"))

	web := s.await("web")
	testkit.Equal(t, "the replicas", 2, *web.Spec.Replicas)
	records, err := initialization.ReadRecords(web)
	testkit.Must(t, err)
	testkit.Equal(t, "who passed it", []string{"bob"}, records[check].By)

	testkit.Eventually(t, func() error {
		events, err := admin.CoreV1().Events(s.name).List(ctx, metav1.ListOptions{FieldSelector: "involvedObject.uid=" + string(web.UID)})
		if err != nil {
			return err
		}
		missing := []string{"Staged", "Approved", "Applied", "Withdrawn"}
		for _, event := range events.Items {
			missing = slices.DeleteFunc(missing, func(reason string) bool { return reason == event.Reason })
		}
		if len(missing) > 0 {
			return fmt.Errorf("the host lacks the Events %v", missing)
		}
		return nil
	})
}
