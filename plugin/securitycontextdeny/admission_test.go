package securitycontextdeny_test

import (
	"testing"

	"github.com/vestibule/vestibule/plugin/internal/plugintest"
	"github.com/vestibule/vestibule/plugin/securitycontextdeny"
)

func TestAdmission(t *testing.T) {
	const stored = `spec: {containers: [{name: a, securityContext: {runAsUser: 1}}]}`
	plugintest.Run(t, securitycontextdeny.Register, []plugintest.Case{{
		Name:   "other settings",
		Object: `spec: {securityContext: {runAsNonRoot: true, runAsGroup: 1}, containers: [{name: a, securityContext: {privileged: true}}, {name: b}]}`,
	}, {
		Name:   "presence counts, not the value",
		Object: `spec: {securityContext: {supplementalGroups: [], seLinuxOptions: {}, runAsUser: 0, fsGroup: 0}}`,
		Denied: []string{"spec.securityContext.supplementalGroups", "spec.securityContext.seLinuxOptions", "spec.securityContext.runAsUser", "spec.securityContext.fsGroup"},
	}, {
		Name: "every kind of container",
		Object: `spec: {initContainers: [{name: i, securityContext: {runAsUser: 1}}], containers: [{name: a}, {name: b, securityContext: {seLinuxOptions: {level: s0}}}],
  ephemeralContainers: [{name: e, securityContext: {runAsUser: 1}}]}`,
		Denied: []string{"spec.initContainers[0].securityContext.runAsUser", "spec.containers[1].securityContext.seLinuxOptions", "spec.ephemeralContainers[0].securityContext.runAsUser"},
	}, {
		Name: "an update that leaves the offender alone", Old: stored,
		Object: `spec: {containers: [{name: a, image: two, securityContext: {runAsUser: 1}}]}`,
	}, {
		Name: "an update that changes it", Old: stored,
		Object: `spec: {containers: [{name: a, securityContext: {runAsUser: 0}}]}`, Denied: []string{"spec.containers[0].securityContext.runAsUser"},
	}, {
		Name: "an ephemeral container", Old: stored, Subresource: "ephemeralcontainers",
		Object: `spec: {containers: [{name: a, securityContext: {runAsUser: 1}}], ephemeralContainers: [{name: e, securityContext: {runAsUser: 1}}]}`,
		Denied: []string{"spec.ephemeralContainers[0].securityContext.runAsUser"},
	}})
}
