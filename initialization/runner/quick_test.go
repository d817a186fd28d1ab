package runner

import (
	"context"
	"encoding/json"
	"errors"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/vestibule/vestibule/internal/engine"
	"github.com/vestibule/vestibule/internal/testkit"
)

// A quick step has the same outcome whether or not the server has the object in the function's own type.
func TestQuickAnswer(t *testing.T) {
	for name, test := range map[string]struct {
		edit         func(*Request, *corev1.Pod) error
		wantLabels   map[string]string
		wantRejected string
		wantErr      bool
	}{
		"an edit": {
			edit: func(req *Request, pod *corev1.Pod) error {
				pod.Labels["uid"], pod.Annotations["name"] = string(req.UID), req.Name
				return nil
			},
			wantLabels: map[string]string{"uid": "one"},
		},
		"a rejection": {edit: func(*Request, *corev1.Pod) error { return Reject(errors.New("no")) }, wantRejected: "no"},
		"a panic":     {edit: func(*Request, *corev1.Pod) error { panic("oh") }, wantErr: true},
		"an edit of status": {
			edit:    func(_ *Request, pod *corev1.Pod) error { pod.Status.Message = "edited"; return nil },
			wantErr: true,
		},
	} {
		for _, form := range []string{"typed", "JSON"} {
			t.Run(name+", "+form, func(t *testing.T) {
				pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "web", UID: "one"}}
				original, request := pod.DeepCopy(), &admissionv1.AdmissionRequest{Name: pod.Name, Object: runtime.RawExtension{Object: pod}}
				if form == "JSON" {
					document, err := json.Marshal(pod)
					testkit.Must(t, err)
					request.Object = runtime.RawExtension{Raw: document}
				}
				step := New("a.example.com", corev1.SchemeGroupVersion.WithResource("pods"),
					func(_ context.Context, req *Request, pod *corev1.Pod) error { return test.edit(req, pod) })

				response, err := (*engine.Initializer)(step).Spec().Answer(t.Context(), request)
				testkit.Equal(t, "the server's own object", original, pod)
				if testkit.Equal(t, "whether it needs an ordinary turn", test.wantErr, err != nil); err != nil {
					return
				}
				if testkit.Equal(t, "whether it is allowed", test.wantRejected == "", response.Allowed); !response.Allowed {
					testkit.Equal(t, "the reason", test.wantRejected, response.Result.Message)
					return
				}
				document, err := request.Object.MarshalJSON()
				var edited corev1.Pod
				testkit.Must(t, errors.Join(err, json.Unmarshal(document, &edited)))
				testkit.Equal(t, "the labels", test.wantLabels, edited.Labels)
				testkit.Equal(t, "the annotations", map[string]string{"name": "web"}, edited.Annotations)
			})
		}
	}
}
