package denyescalatingexec_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"

	"github.com/vestibule/vestibule/plugin/denyescalatingexec"
	"github.com/vestibule/vestibule/plugin/internal/plugintest"
)

func TestConnect(t *testing.T) {
	pods := corev1.SchemeGroupVersion.WithResource("pods")
	pod := func(spec string) string {
		return `{apiVersion: v1, kind: Pod, metadata: {name: web, namespace: team}, spec: ` + spec + `}`
	}
	app := func(spec string) string {
		return `{apiVersion: example.com/v1, kind: App, metadata: {name: web, namespace: team}, spec: ` + spec + `}`
	}
	for _, c := range []struct {
		name, host, subresource string
		resource                schema.GroupVersionResource
		message                 string
		denied                  []string
	}{
		{"a plain pod", pod(`{containers: [{name: a, securityContext: {privileged: false}}]}`), "exec", pods, "", nil},
		{"the node's namespaces", pod(`{hostNetwork: true, hostPID: true, hostIPC: true}`), "attach", pods, "cannot attach", []string{"spec.hostNetwork", "spec.hostPID", "spec.hostIPC"}},
		{
			"privileged containers",
			pod(`{initContainers: [{name: i, securityContext: {privileged: true}}], ephemeralContainers: [{name: e, securityContext: {privileged: true}}]}`), "exec", pods,
			"cannot exec", []string{"spec.initContainers[0].securityContext.privileged", "spec.ephemeralContainers[0].securityContext.privileged"},
		},
		{"a port forward", pod(`{hostPID: true}`), "portforward", pods, "", nil},
		{"a missing pod", "", "exec", pods, "cannot read the pod", nil},
		{"a template", app(`{template: {spec: {hostPID: true}}}`), "exec", plugintest.Apps, "cannot exec", []string{"spec.template.spec.hostPID"}},
		{"no template", app(`{}`), "exec", plugintest.Apps, "it has no pod spec", nil},
		{"a type without a shape", "", "exec", corev1.SchemeGroupVersion.WithResource("nodes"), "", nil},
	} {
		t.Run(c.name, func(t *testing.T) {
			plugin, err := plugintest.NewHost(t, c.host).Plugin(denyescalatingexec.Register, "")
			if err != nil {
				t.Fatal(err)
			}
			err = plugintest.Admit(t.Context(), t, plugin, admission.NewAttributesRecord(&corev1.PodExecOptions{}, nil, schema.GroupVersionKind{},
				plugintest.Namespace, "web", c.resource, c.subresource, admission.Connect, nil, false, nil))
			if c.message != "" {
				plugintest.CheckRefusal(t, err, 403, c.message, c.denied...)
			} else if err != nil {
				t.Error(err)
			}
		})
	}
}
