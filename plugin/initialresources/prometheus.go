package initialresources

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/client-go/transport"

	"github.com/vestibule/vestibule/internal/codec/plaintext"
)

const (
	// step is the time between two samples of one container, and the span of a cpu rate.
	step = "5m"
	// bucketsPerE makes each bucket of the histogram 1% wider than the one before.
	bucketsPerE      = 100
	maxResponseBytes = 1 << 20
	mebibyte         = 1 << 20
)

type prometheusConfig struct {
	// URL is the server's root, without /api/v1.
	URL             string `json:"url"`
	CAFile          string `json:"caFile"`
	BearerTokenFile string `json:"bearerTokenFile"`
}

// prometheus is a Source that reads cAdvisor's metrics through Prometheus's HTTP API.
type prometheus struct {
	endpoint string
	client   *http.Client
}

func newPrometheus(c prometheusConfig) (*prometheus, error) {
	root, err := url.Parse(c.URL)
	if err != nil || root.Host == "" || root.Scheme != "http" && root.Scheme != "https" {
		return nil, errors.New("prometheus.url must be an http or https URL")
	}
	roundTripper, err := transport.New(&transport.Config{TLS: transport.TLSConfig{CAFile: c.CAFile}, BearerTokenFile: c.BearerTokenFile})
	if err != nil {
		return nil, fmt.Errorf("prometheus.caFile or prometheus.bearerTokenFile: %w", err)
	}
	return &prometheus{root.JoinPath("api/v1/query").String(), &http.Client{
		Transport: roundTripper,
		// The transport would send the token wherever a redirect leads.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
}

// Usage asks for a histogram, because PromQL's own quantiles can't pool the samples of several
// series over time, and a month of raw samples is too much to fetch.
func (p *prometheus) Usage(ctx context.Context, query Query) (Usage, error) {
	histogram, err := p.fetch(ctx, promQL(query))
	if err != nil {
		return Usage{}, fmt.Errorf("querying Prometheus: %w", err)
	}
	value, samples := percentile(histogram, query.Percentile)
	if query.Resource == corev1.ResourceCPU {
		return Usage{*resource.NewMilliQuantity(int64(math.Ceil(value)), resource.DecimalSI), samples}, nil
	}
	return Usage{*resource.NewQuantity(int64(math.Ceil(value/mebibyte))*mebibyte, resource.BinarySI), samples}, nil
}

// promQL counts samples, in millicores or bytes, by the logarithm of their value.
func promQL(query Query) string {
	matchers := fmt.Sprintf("image=~%q", imagePattern(query.Image, query.AnyTag))
	if query.Namespace != "" {
		matchers += fmt.Sprintf(",namespace=%q", query.Namespace)
	}
	use := fmt.Sprintf("container_memory_working_set_bytes{%s}", matchers)
	if query.Resource == corev1.ResourceCPU {
		// cAdvisor may report a series for each core.
		use = fmt.Sprintf("1000 * sum without (cpu) (rate(container_cpu_usage_seconds_total{%s}[%s]))", matchers, step)
	}
	// The bounds drop NaN and what would not fit a quantity, and keep idle containers.
	return fmt.Sprintf(`sum_over_time(count_values("bucket", ceil(%d * ln(clamp_min(%s < 1e18, 1))))[%ds:%s])`,
		bucketsPerE, use, int64(query.Window.Seconds()), step)
}

// imagePattern matches the names that container runtimes report for an image. They spell out
// the default registry and tag.
func imagePattern(image string, anyTag bool) string {
	const someTag = `(:[^/@]+)?`
	name := parseImage(image)
	repository := strings.TrimPrefix(strings.TrimPrefix(name.repository, "docker.io/"), "library/")
	pattern := `(docker\.io/)?(library/)?` + regexp.QuoteMeta(repository)
	switch {
	case anyTag:
		return pattern + someTag + `(@.+)?`
	case name.digest != "":
		return pattern + someTag + "@" + regexp.QuoteMeta(name.digest)
	case name.tag == "" || name.tag == "latest":
		return pattern + `(:latest)?(@.+)?`
	}
	return pattern + ":" + regexp.QuoteMeta(name.tag) + `(@.+)?`
}

// bucket is one series of the answer.
type bucket struct {
	Metric struct {
		Index int `json:"bucket,string"`
	} `json:"metric"`
	// Value is a time and a count.
	Value [2]json.Number `json:"value"`
}

func (b bucket) count() int64 {
	count, _ := b.Value[1].Float64() // the decoder has checked it
	return int64(count)
}

func (p *prometheus) fetch(ctx context.Context, expression string) ([]bucket, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, p.endpoint, strings.NewReader(url.Values{"query": {expression}}.Encode()))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	response, err := p.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	var answer struct {
		Status string `json:"status"`
		Error  string `json:"error"`
		Data   struct {
			Result []bucket `json:"result"`
		} `json:"data"`
	}
	if err := json.NewDecoder(io.LimitReader(response.Body, maxResponseBytes)).Decode(&answer); err != nil {
		return nil, fmt.Errorf("status %d: %w", response.StatusCode, err)
	}
	if answer.Status != "success" {
		return nil, fmt.Errorf("status %d: %s", response.StatusCode, plaintext.Cut(answer.Error, 256))
	}
	return answer.Data.Result, nil
}

// percentile returns the upper edge of the bucket that holds the percentile, and the number of samples.
func percentile(histogram []bucket, percent int) (value float64, samples int64) {
	slices.SortFunc(histogram, func(a, b bucket) int { return cmp.Compare(a.Metric.Index, b.Metric.Index) })
	for _, b := range histogram {
		samples += b.count()
	}
	var seen int64
	for _, b := range histogram {
		if seen += b.count(); seen*100 >= samples*int64(percent) {
			return math.Exp(float64(b.Metric.Index) / bucketsPerE), samples
		}
	}
	return 0, 0
}
