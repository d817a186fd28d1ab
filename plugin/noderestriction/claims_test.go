package noderestriction

import (
	"reflect"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

// The fields come from the type, so that one which a later Kubernetes adds fails here.
func TestANodeChangesNoClaimStatus(t *testing.T) {
	const mine = "spec: {nodeName: self}\n"
	for field := range reflect.TypeFor[corev1.PodStatus]().Fields() {
		if !strings.Contains(field.Name, "Claim") {
			continue
		}
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		value := "{resourceClaimName: a}"
		if field.Type.Kind() == reflect.Slice {
			value = "[" + value + "]"
		}
		claimed := mine + "status: {" + name + ": " + value + "}"
		for _, w := range []write{
			{name: "set", old: mine, object: claimed, want: 403, mentions: "status." + name},
			{name: "remove", old: claimed, object: mine, want: 403, mentions: "status." + name},
			{name: "keep", old: claimed, object: claimed},
		} {
			w.request = "UPDATE pods/status p"
			t.Run(name+"/"+w.name, w.check)
		}
	}
}
