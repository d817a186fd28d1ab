package initialresources_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/vestibule/vestibule/plugin/initialresources"
	"github.com/vestibule/vestibule/plugin/internal/plugintest"
)

type sourceFunc func(context.Context, initialresources.Query) (initialresources.Usage, error)

func (f sourceFunc) Usage(ctx context.Context, q initialresources.Query) (initialresources.Usage, error) {
	return f(ctx, q)
}

// history has cpu samples for queries of the form "image in namespace over days". The estimate
// is their number, in millicores.
type history map[string]int64

func (h history) Usage(_ context.Context, q initialresources.Query) (initialresources.Usage, error) {
	if q.Resource != corev1.ResourceCPU || q.Percentile != 90 {
		return initialresources.Usage{}, nil
	}
	if q.AnyTag {
		q.Image += ":*"
	}
	samples := h[fmt.Sprintf("%s in %q over %g", q.Image, q.Namespace, q.Window.Hours()/24)]
	return initialresources.Usage{Value: *resource.NewMilliQuantity(samples, resource.DecimalSI), Samples: samples}, nil
}

func pod(image, more string) string {
	return `spec: {containers: [{name: a, image: "` + image + `", ` + more + `}]}`
}

func recorded(cpu, spec string) string {
	return `{metadata: {annotations: {kubernetes.io/initial-resources: "InitialResources plugin estimated: cpu request for container a = ` + cpu + `"}}, ` + spec + `}`
}

func TestAdmission(t *testing.T) {
	estimates := func(name, image string, h history, cpu string) plugintest.Case {
		return plugintest.Case{Name: name, Initializer: initialresources.WithSource(h), Object: pod(image, ``), Want: recorded(cpu, pod(image, `resources: {requests: {cpu: `+cpu+`}}`))}
	}
	known := initialresources.WithSource(history{`app:1 in "team" over 7`: 30})
	plugintest.Run(t, initialresources.Register, []plugintest.Case{
		estimates("this week", "app:1", history{`app:1 in "team" over 7`: 30, `app:1 in "team" over 30`: 40}, "30m"),
		estimates("this month", "app:1", history{`app:1 in "team" over 7`: 29, `app:1 in "team" over 30`: 40, `app:1 in "" over 7`: 50}, "40m"),
		estimates("anywhere this week", "app:1", history{`app:1 in "" over 7`: 50, `app:1 in "" over 30`: 60}, "50m"),
		estimates("anywhere this month", "app:1", history{`app:1 in "" over 30`: 60, `app:* in "" over 30`: 70}, "60m"),
		estimates("one sample of any tag", "app:1", history{`app:1 in "" over 30`: 29, `app:* in "" over 30`: 1}, "1m"),
		estimates("a port is no tag", "example.com:5000/app", history{`example.com:5000/app:* in "" over 30`: 2}, "2m"),
		estimates("a digest", "example.com:5000/app:1@sha256:abc", history{`example.com:5000/app:* in "" over 30`: 3}, "3m"),
		{Name: "no history", Initializer: known, Object: pod("other", ``)},
		{Name: "a request", Initializer: known, Object: pod("app:1", `resources: {requests: {cpu: "0"}}`)},
		{Name: "a limit", Initializer: known, Object: pod("app:1", `resources: {limits: {cpu: "1"}}`)},
		{Name: "the pod's own limit", Initializer: known, Object: `spec: {resources: {limits: {cpu: "1"}}, containers: [{name: a, image: "app:1"}]}`},
		{Name: "an update", Initializer: known, Old: pod("app:0", ``), Object: pod("app:1", ``)},
		{Name: "annotate only", Initializer: known, Config: `annotateOnly: true`, Object: pod("app:1", ``), Want: recorded("30m", pod("app:1", ``))},
		{Name: "another percentile", Initializer: known, Config: `percentile: 50`, Object: pod("app:1", ``)},
		{
			Name: "a dead source", Object: pod("app:1", ``), Warning: "were not estimated",
			Initializer: initialresources.WithSource(sourceFunc(func(context.Context, initialresources.Query) (initialresources.Usage, error) {
				return initialresources.Usage{}, errors.New("dead")
			})),
		},
		{
			Name: "a source that never answers", Config: `timeout: 10ms`, Object: pod("app:1", ``), Warning: "took over 10ms",
			Initializer: initialresources.WithSource(sourceFunc(func(ctx context.Context, _ initialresources.Query) (initialresources.Usage, error) {
				<-ctx.Done()
				return initialresources.Usage{}, ctx.Err()
			})),
		},
	})
}

func TestBadConfiguration(t *testing.T) {
	plugintest.RefusesConfig(t, initialresources.Register, map[string]string{
		``:                                    "set prometheus.url",
		`percentile: 0`:                       "percentile must be from 1 to 100",
		`timeout: 1m`:                         "timeout must be",
		`prometheus: {url: "localhost:9090"}`: "prometheus.url must be",
		`prometheus: {url: "https://localhost", caFile: missing.crt}`: "prometheus.caFile",
	})
}
