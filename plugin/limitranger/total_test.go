package limitranger_test

import (
	"testing"

	"github.com/vestibule/vestibule/plugin/internal/plugintest"
	"github.com/vestibule/vestibule/plugin/limitranger"
)

func TestNoFigureHidesAnother(t *testing.T) {
	host := limitRange("r", `{type: Pod, max: {cpu: "4"}}`)
	under := func(own, containers string) string {
		return `spec: {resources: {` + own + `}, containers: [` + containers + `]}`
	}
	const tiny = `requests: {cpu: 1m}, limits: {cpu: 1m}`
	plugintest.Run(t, limitranger.Register, []plugintest.Case{
		{
			Name: "the pod's own under a container's request", Host: host, Object: under(tiny, `{name: a, resources: {requests: {cpu: "64"}}}`),
			Denied: []string{"spec", "spec"}, Message: "request must be at most 4, but is 64",
		},
		{
			Name: "the pod's own under a container's limit", Host: host, Object: under(tiny, `{name: a, resources: {requests: {cpu: 1m}, limits: {cpu: "64"}}}`),
			Denied: []string{"spec"}, Message: "limit must be at most 4, but is 64",
		},
		{
			Name: "containers share the pod's limit", Host: host, Object: under(`limits: {cpu: "4"}`,
				`{name: a, resources: {requests: {cpu: "1"}, limits: {cpu: "3"}}}, {name: b, resources: {requests: {cpu: "1"}, limits: {cpu: "3"}}}`),
		},
		{
			Name: "a negative figure", Host: host, Object: under(``, `{name: a, resources: {limits: {cpu: "64"}}}, {name: b, resources: {limits: {cpu: "-63"}}}`),
			Denied: []string{"spec", "spec"}, Message: "but is 64",
		},
	})
}
