package podplugins

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"net/http"
	"path/filepath"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
	corev1 "k8s.io/api/core/v1"

	"github.com/vestibule/vestibule/internal/sample"
	"github.com/vestibule/vestibule/internal/testkit"
	"github.com/vestibule/vestibule/standalone"
	"github.com/vestibule/vestibule/test/internal/cluster"
	"github.com/vestibule/vestibule/vestibuletest"
)

func TestInitialResources(t *testing.T) {
	const day = 24 * time.Hour
	prometheus := startPrometheus(t)
	server := vestibuletest.Start(t, vestibuletest.Config{
		APIs: []standalone.API{sample.API()}, Admission: sample.ConfigureAdmission,
		Args: []string{"--enable-admission-plugins=InitialResources", "--admission-control-config-file=" + writeFile(t, `
apiVersion: apiserver.config.k8s.io/v1
kind: AdmissionConfiguration
plugins: [{name: InitialResources, configuration: {timeout: 8s, prometheus: {url: "`+prometheus.url+`"}}}]`)},
	})
	c := newTenant(t, server, "")
	prometheus.ran(c.namespace, "example.com/gone:1", "gone", 35*day, 40, 500)
	// Nine tenths of web's samples, over two pods, are at most 200.
	prometheus.ran(c.namespace, "docker.io/library/web:1", "web-a", 3*day, 80, 100)
	prometheus.ran(c.namespace, "docker.io/library/web:1", "web-b", 2*day, 16, 200)
	prometheus.ran(c.namespace, "docker.io/library/web:1", "web-c", day, 4, 900)
	prometheus.ran(c.namespace, "docker.io/library/web:1", "web-d", 20*day, 100, 800)
	prometheus.ran("other", "docker.io/library/web:1", "web-e", day, 100, 700)
	prometheus.ran(c.namespace, "example.com/batch:1", "batch-a", 20*day, 40, 300)
	prometheus.ran("other", "example.com/batch:1", "batch-b", day, 40, 700)
	prometheus.ran("other", "example.com:5000/db:1", "db", day, 3, 400)
	prometheus.ran(c.namespace, "example.com/wide:1", "wide", day, 40, 600, "cpu00", "cpu01", "cpu02")
	prometheus.write()

	requests := func(image string) corev1.ResourceList {
		return typed(t, c.add(workload(fmt.Sprintf(`containers: [{name: app, image: %q}]`, image)))).Spec.Template.Spec.Containers[0].Resources.Requests
	}
	for image, want := range map[string]float64{
		"web:1": 200, "example.com/batch:1": 300, "example.com:5000/db:2": 400, "example.com:5000/db@sha256:abc": 400,
		"example.com/wide:1": 600, "example.com/gone:1": 0, "w.b:1": 0, `.*"}\`: 0,
	} {
		got := requests(image)
		for _, value := range []float64{float64(got.Cpu().MilliValue()), float64(got.Memory().Value()) / (1 << 20)} {
			if value < want || value > math.Ceil(want*1.011) {
				t.Errorf("%s: got cpu %s and memory %s, want %g millicores and MiB, or up to 1%% more", image, got.Cpu(), got.Memory(), want)
			}
		}
	}
	testkit.Must(t, differs(0, len(c.warnings)))

	testkit.Must(t, prometheus.Kill())
	testkit.Must(t, differs(0, len(requests("example.com/batch:2"))))
	testkit.Must(t, c.warned("InitialResources: some requests were not estimated"))
}

type prometheus struct {
	cluster.Process
	t   *testing.T
	url string
	// request is the remote write that ran builds up.
	request []byte
}

func startPrometheus(t *testing.T) *prometheus {
	program, err := cluster.Find("prometheus")
	cluster.Check(t, err)
	port, err := cluster.FreePort()
	testkit.Must(t, err)
	dir, address := t.TempDir(), fmt.Sprintf("127.0.0.1:%d", port)
	p := &prometheus{t: t, url: "http://" + address}
	p.Process = cluster.Process{
		Path: program,
		Args: []string{
			"--config.file=" + writeFile(t, "{}"),
			"--storage.tsdb.path=" + dir, "--storage.tsdb.retention.time=40d",
			"--web.listen-address=" + address, "--web.enable-remote-write-receiver",
		},
		Log:   filepath.Join(dir, "log"),
		Ready: func(ctx context.Context) error { return p.call(ctx, http.MethodGet, "/-/ready", nil) },
	}
	testkit.Must(t, p.Start(t.Context()))
	t.Cleanup(func() { testkit.Must(t, p.Kill()) })
	return p
}

// ran notes what cAdvisor reports, each minute, for a container that started some time ago and ran
// for a number of five-minute spans. Its use is both its millicores and its mebibytes. With cores,
// its cpu is spread over a series for each.
func (p *prometheus) ran(namespace, image, pod string, ago time.Duration, spans int, use float64, cores ...string) {
	start := time.Now().Add(-ago).Truncate(5 * time.Minute)
	message := func(to []byte, field protowire.Number, content []byte) []byte {
		return protowire.AppendBytes(protowire.AppendTag(to, field, protowire.BytesType), content)
	}
	add := func(valueAt func(minute int) float64, labels ...[2]string) {
		var series []byte
		for _, label := range append(labels, [][2]string{{"image", image}, {"namespace", namespace}, {"pod", pod}}...) {
			series = message(series, 1, message(message(nil, 1, []byte(label[0])), 2, []byte(label[1])))
		}
		for minute := range spans*5 + 1 {
			sample := protowire.AppendFixed64(protowire.AppendTag(nil, 1, protowire.Fixed64Type), math.Float64bits(valueAt(minute)))
			at := start.Add(time.Duration(minute) * time.Minute).UnixMilli()
			series = message(series, 2, protowire.AppendVarint(protowire.AppendTag(sample, 2, protowire.VarintType), uint64(at)))
		}
		p.request = message(p.request, 1, series)
	}
	add(func(int) float64 { return use * (1 << 20) }, [2]string{"__name__", "container_memory_working_set_bytes"})
	if len(cores) == 0 {
		cores = []string{"total"}
	}
	for _, core := range cores {
		add(func(minute int) float64 { return float64(minute) * 60 * use / 1000 / float64(len(cores)) },
			[2]string{"__name__", "container_cpu_usage_seconds_total"}, [2]string{"cpu", core})
	}
}

// write sends the history in one request. Prometheus drops what is older than its first sample.
func (p *prometheus) write() {
	request := p.request
	// Remote write wants Snappy, which allows one literal with a four-byte length and no compression.
	header := binary.LittleEndian.AppendUint32(append(binary.AppendUvarint(nil, uint64(len(request))), 63<<2), uint32(len(request)-1))
	testkit.Must(p.t, p.call(p.t.Context(), http.MethodPost, "/api/v1/write", append(header, request...)))
}

func (p *prometheus) call(ctx context.Context, method, path string, body []byte) error {
	request, err := http.NewRequestWithContext(ctx, method, p.url+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode >= http.StatusMultipleChoices {
		text, _ := io.ReadAll(response.Body)
		return fmt.Errorf("%s: %s: %s", path, response.Status, text)
	}
	return nil
}
