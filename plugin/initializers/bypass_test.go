package initializers

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authentication/user"
)

func TestOnlyANodesMirrorPodBypasses(t *testing.T) {
	node := &user.DefaultInfo{Name: "system:node:one", Groups: []string{user.NodesGroup}}
	mirror := map[string]string{corev1.MirrorPodAnnotationKey: "hash"}
	for name, test := range map[string]struct {
		resource    string
		annotations map[string]string
		creator     user.Info
		want        bool
	}{
		"a node's mirror pod":      {"pods", mirror, node, true},
		"a node's other pod":       {"pods", nil, node, false},
		"a user named like a node": {"pods", mirror, &user.DefaultInfo{Name: node.Name}, false},
		"nobody":                   {"pods", mirror, nil, false},
		"another resource":         {"configmaps", mirror, node, false},
		"pods of another group":    {"pods.example.com", mirror, node, false},
	} {
		a := admission.NewAttributesRecord(nil, nil, schema.GroupVersionKind{}, "default", "x",
			schema.ParseGroupResource(test.resource).WithVersion("v1"), "", admission.Create, nil, false, test.creator)
		if got := isMirrorPod(a, &metav1.ObjectMeta{Annotations: test.annotations}); got != test.want {
			t.Errorf("%s: got %t, want %t", name, got, test.want)
		}
	}
}
