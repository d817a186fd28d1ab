package alwayspullimages_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apiserver/pkg/admission"

	"github.com/vestibule/vestibule/plugin/alwayspullimages"
	"github.com/vestibule/vestibule/plugin/internal/plugintest"
)

func TestAdmission(t *testing.T) {
	const stored = `spec: {containers: [{name: a, image: one, imagePullPolicy: Never}]}`
	plugintest.Run(t, alwayspullimages.Register, []plugintest.Case{{
		Name: "every kind of container, and image volumes",
		Object: `spec: {initContainers: [{name: i, image: one}], containers: [{name: a, image: one, imagePullPolicy: Never}],
  ephemeralContainers: [{name: e, image: one, imagePullPolicy: IfNotPresent}], volumes: [{name: v, image: {reference: one}}, {name: w}]}`,
		Want: `spec: {initContainers: [{name: i, image: one, imagePullPolicy: Always}], containers: [{name: a, image: one, imagePullPolicy: Always}],
  ephemeralContainers: [{name: e, image: one, imagePullPolicy: Always}], volumes: [{name: v, image: {reference: one, pullPolicy: Always}}, {name: w}]}`,
	}, {
		Name: "fields that k8s.io/api lacks are kept", TemplateOnly: true,
		Object: `spec: {novel: 1, containers: [{name: a, image: one, novel: [x]}]}`,
		Want:   `spec: {novel: 1, containers: [{name: a, image: one, novel: [x], imagePullPolicy: Always}]}`,
	}, {
		Name: "a field of the wrong type", TemplateOnly: true,
		Object: `spec: {containers: {name: a}}`, Code: 400, Message: "spec.template.spec",
	}, {
		Name: "an update without a new image", Old: stored,
		Object: `spec: {activeDeadlineSeconds: 5, containers: [{name: a, image: one, imagePullPolicy: Never}]}`,
	}, {
		Name: "a new image in a template", Old: stored, TemplateOnly: true,
		Object: `spec: {containers: [{name: a, image: two, imagePullPolicy: Never}]}`,
		Want:   `spec: {containers: [{name: a, image: two, imagePullPolicy: Always}]}`,
	}, {
		Name: "a new image in a pod, whose policy is immutable", Old: stored, CoreOnly: true,
		Object: `spec: {containers: [{name: a, image: two, imagePullPolicy: Never}]}`,
		Denied: []string{"spec.containers[0].imagePullPolicy"}, Message: `"a" must pull image "two"`,
	}, {
		Name: "an update that weakens the policy", TemplateOnly: true, Object: stored,
		Old:  `spec: {containers: [{name: a, image: one, imagePullPolicy: Always}]}`,
		Want: `spec: {containers: [{name: a, image: one, imagePullPolicy: Always}]}`,
	}, {
		Name: "an ephemeral container in an older pod", Old: stored, Subresource: "ephemeralcontainers",
		Object: `spec: {containers: [{name: a, image: one, imagePullPolicy: Never}], ephemeralContainers: [{name: e, image: two}]}`,
		Want:   `spec: {containers: [{name: a, image: one, imagePullPolicy: Never}], ephemeralContainers: [{name: e, image: two, imagePullPolicy: Always}]}`,
	}, {
		Name: "status", Old: stored, Subresource: "status", Object: `spec: {containers: [{name: a, image: two}]}`,
	}})
}

func TestValidateCatchesALaterMutator(t *testing.T) {
	plugin, err := plugintest.NewHost(t, "").Plugin(alwayspullimages.Register, "")
	if err != nil {
		t.Fatal(err)
	}
	pod := plugintest.Decode[corev1.Pod](t, `spec: {initContainers: [{name: i}], containers: [{name: a, imagePullPolicy: Always}, {name: b, imagePullPolicy: Never}]}`)
	err = plugin.(admission.ValidationInterface).Validate(t.Context(), plugintest.Request(corev1.SchemeGroupVersion.WithResource("pods"), "", pod, nil), nil)
	plugintest.CheckRefusal(t, err, 403, "AlwaysPullImages", "spec.initContainers[0].imagePullPolicy", "spec.containers[1].imagePullPolicy")
}
