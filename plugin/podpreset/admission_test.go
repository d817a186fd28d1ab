package podpreset_test

import (
	"fmt"
	"testing"

	"github.com/vestibule/vestibule/plugin/internal/plugintest"
	"github.com/vestibule/vestibule/plugin/podpreset"
)

func preset(name, spec string) string {
	return fmt.Sprintf("---\n{apiVersion: vestibule.dev/v1alpha1, kind: PodPreset, metadata: {name: %s, namespace: team, resourceVersion: '7'}, spec: {%s}}\n", name, spec)
}

// pod has one container, and the annotations of the named presets.
func pod(container string, presets ...string) string {
	return marked(`containers: [{name: a, `+container+`}]`, presets...)
}

func marked(spec string, presets ...string) string {
	if len(presets) == 0 {
		return `spec: {` + spec + `}`
	}
	annotations := ""
	for _, name := range presets {
		annotations += "podpreset.admission.kubernetes.io/podpreset-" + name + ": '7',"
	}
	return `{metadata: {annotations: {` + annotations + `}}, spec: {` + spec + `}}`
}

func TestAdmission(t *testing.T) {
	const (
		port  = `env: [{name: PORT, value: "80"}]`
		mount = `volumeMounts: [{name: v, mountPath: /v}]`
		lists = port + `, envFrom: [{configMapRef: {name: c}}], ` + mount
	)
	const images = `volumes: [{name: v, image: {reference: "host:5000/a", pullPolicy: Always}}, {name: w, image: {reference: "a:1", pullPolicy: IfNotPresent}}]`
	env, selective := preset("p", port), preset("p", `selector: {matchLabels: {role: web}}, `+port)
	plugintest.Run(t, podpreset.Register, []plugintest.Case{
		{
			Name: "every list, in regular and init containers", Host: preset("p", lists+`, volumes: [{name: v, emptyDir: {}}]`),
			Object: marked(`initContainers: [{name: i}], containers: [{name: a}], ephemeralContainers: [{name: e}]`),
			Want:   marked(`initContainers: [{name: i, `+lists+`}], containers: [{name: a, `+lists+`}], ephemeralContainers: [{name: e}], volumes: [{name: v, emptyDir: {}}]`, "p"),
		},
		{
			Name: "in name order, after the pod's own", Host: preset("z", `env: [{name: A}]`) + preset("b", `env: [{name: B}]`),
			Object: pod(`env: [{name: C}]`), Want: pod(`env: [{name: C}, {name: B}, {name: A}]`, "b", "z"),
		},
		{Name: "an identical entry", Host: env, Object: pod(port), Want: pod(port, "p")},
		{
			Name: "identical but for defaults", Host: preset("p", `volumes: [{name: v, secret: {secretName: s}}]`),
			Object: marked(`volumes: [{name: v, secret: {secretName: s, defaultMode: 420}}]`), Want: marked(`volumes: [{name: v, secret: {secretName: s, defaultMode: 420}}]`, "p"),
		},
		{
			Name: "identical but for a pull policy's default", Object: marked(images), Want: marked(images, "p"),
			Host: preset("p", `volumes: [{name: v, image: {reference: "host:5000/a"}}, {name: w, image: {reference: "a:1"}}]`),
		},
		{Name: "a selector that misses", Host: selective, Object: pod(``)},
		{
			Name: "a selector that matches", Host: selective, Object: `{metadata: {labels: {role: web}}, ` + pod(``) + `}`,
			Want: `{metadata: {labels: {role: web}, annotations: {podpreset.admission.kubernetes.io/podpreset-p: '7'}}, ` + pod(port) + `}`,
		},
		{
			Name: "a conflict in one of two containers", Host: env + preset("q", `volumes: [{name: v}]`),
			Object: marked(`containers: [{name: a}, {name: b, env: [{name: PORT, value: "81"}]}]`), Warning: `containers[1].env: "PORT" of preset "p" conflicts`,
		},
		{Name: "presets in conflict", Host: env + preset("q", `env: [{name: PORT}]`), Object: pod(``), Warning: `preset "q" conflicts`},
		{Name: "a mount's name", Host: preset("p", mount), Object: pod(`volumeMounts: [{name: v, mountPath: /w}]`), Warning: "no preset was applied"},
		{Name: "a mount's path", Host: preset("p", mount), Object: pod(`volumeMounts: [{name: w, mountPath: /v}]`), Warning: "no preset was applied"},
		{Name: "a volume", Host: preset("p", `volumes: [{name: v, hostPath: {path: /}}]`), Object: marked(`volumes: [{name: v}]`), Warning: "no preset was applied"},
		{
			Name: "a container added since the first pass", Host: env,
			Object: marked(`containers: [{name: a, env: [{name: PORT, value: edited}]}, {name: b}]`, "p"),
			Want:   marked(`containers: [{name: a, env: [{name: PORT, value: edited}]}, {name: b, `+port+`}]`, "p"),
		},
		{Name: "excluded", Host: env, Object: `{metadata: {annotations: {podpreset.admission.kubernetes.io/exclude: "true"}}, ` + pod(``) + `}`},
		{Name: "a mirror pod", Host: env, Object: `{metadata: {annotations: {kubernetes.io/config.mirror: ""}}, ` + pod(``) + `}`},
		{Name: "an update", Host: env, Old: pod(``), Object: pod(`image: two`)},
		{
			Name: "a malformed volume", Host: env + preset("bad", `volumes: [{name: v, emptyDir: 3}]`),
			Object: pod(``), Want: pod(port, "p"), Warning: `preset "bad" is malformed`,
		},
		{Name: "a misspelt field", Host: preset("bad", `volumes: [{name: v, emptydir: {}}]`), Object: pod(``), Warning: "spec.volumes[0].emptydir"},
		{
			Name: "a malformed selector", Host: preset("bad", `selector: {matchExpressions: [{key: a, operator: In}]}, `+port),
			Object: pod(``), Warning: `preset "bad" is malformed`,
		},
	})
}
