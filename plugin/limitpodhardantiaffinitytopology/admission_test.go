package limitpodhardantiaffinitytopology_test

import (
	"testing"

	"github.com/vestibule/vestibule/plugin/internal/plugintest"
	"github.com/vestibule/vestibule/plugin/limitpodhardantiaffinitytopology"
)

func TestAdmission(t *testing.T) {
	const (
		node = `{topologyKey: kubernetes.io/hostname},`
		zone = `{topologyKey: topology.kubernetes.io/zone},`
		at   = "spec.affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution"
	)
	required := func(terms string) string {
		return `spec: {affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [` + terms + `]}}}`
	}
	plugintest.Run(t, limitpodhardantiaffinitytopology.Register, []plugintest.Case{
		{Name: "no affinity", Object: `spec: {}`},
		{Name: "a node", Object: required(node)},
		{Name: "affinity", Object: `spec: {affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [` + zone + `]}}}`},
		{Name: "preferred", Object: `spec: {affinity: {podAntiAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{podAffinityTerm: ` + zone + `}]}}}`},
		{Name: "every offender", Object: required(zone + node + `{}`), Denied: []string{at + "[0].topologyKey", at + "[2].topologyKey"}},
		{Name: "an old offender that moves", Old: required(zone), Object: required(node + zone)},
		{Name: "a second offender", Old: required(zone), Object: required(zone + zone), Denied: []string{at + "[1].topologyKey"}},
		{
			Name: "an old offender that widens", Old: required(zone),
			Object: required(`{topologyKey: topology.kubernetes.io/zone, labelSelector: {}}`), Denied: []string{at + "[0].topologyKey"},
		},
	})
}
