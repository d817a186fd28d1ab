//go:build unix

package initializers_test

import (
	"context"
	"fmt"
	"syscall"
	"testing"
	"testing/fstest"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/initialization/runner"
	"github.com/vestibule/vestibule/internal/testkit"
	"github.com/vestibule/vestibule/options"
	"github.com/vestibule/vestibule/vestibuletest"
)

// openWidgets can have the spec of a workload.
const openWidgets = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {plural: widgets, kind: Widget}
  versions:
  - {name: v1, served: true, storage: true, subresources: {status: {}}, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
`

// BenchmarkUncheckedWrite measures a patch that needs no check, of an object that has passed one and where none is configured.
// The figures are of the whole process: client, server and etcd.
func BenchmarkUncheckedWrite(b *testing.B) {
	for _, k := range []kind{workloads, widgets} {
		for _, checked := range []bool{false, true} {
			b.Run(fmt.Sprintf("resource=%s/check=%t", k.resource, checked), func(b *testing.B) { benchmarkUnchecked(b, k, checked) })
		}
	}
}

func benchmarkUnchecked(b *testing.B, k kind, checked bool) {
	ctx, config := b.Context(), serverConfig()
	config.CRDs = fstest.MapFS{"widgets.yaml": {Data: []byte(openWidgets)}}
	resource := schema.FromAPIVersionAndKind(k.apiVersion, k.kind).GroupVersion().WithResource(k.resource)
	config.Admission = func(o *options.AdmissionOptions) {
		o.AddCheck(runner.NewCheck(scan, resource, func(_ context.Context, _ *runner.CheckRequest, old, _ *metav1.PartialObjectMetadata) error {
			if old != nil {
				b.Error("an update needed the check")
			}
			return nil
		}))
	}
	server := discovery.NewDiscoveryClientForConfigOrDie(vestibuletest.Start(b, config).Admin()).RESTClient()
	create := func(path, manifest string) []byte {
		reply, err := server.Post().AbsPath(path).SetHeader("Content-Type", "application/yaml").Body([]byte(manifest)).DoRaw(ctx)
		if err != nil {
			b.Fatalf("%v: %s", err, reply)
		}
		return reply
	}
	if checked {
		create(configurations, fmt.Sprintf(`{apiVersion: vestibule.dev/v1alpha1, kind: InitializerConfiguration, metadata: {name: scan},
			checks: [{name: %s, rules: [{apiGroups: [%s], apiVersions: [v1], resources: [%s]}], fields: [spec.template]}]}`, scan, resource.Group, k.resource))
	}
	collection, created := "/apis/"+k.apiVersion+"/namespaces/default/"+k.resource, &unstructured.Unstructured{}
	testkit.Must(b, created.UnmarshalJSON(create(collection, fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: one}, %s}", k.apiVersion, k.kind, workloads.rest))))
	testkit.Equal(b, "it has a record", checked, created.GetAnnotations()[initialization.Checked] != "")

	replicas := 1
	for _, w := range []struct{ field, subresource string }{{"spec", ""}, {"status", "status"}} {
		b.Run("field="+w.field, func(b *testing.B) {
			b.ReportAllocs()
			began := cpuNanoseconds(b)
			for b.Loop() {
				replicas++
				patch := fmt.Appendf(nil, `{%q:{"replicas":%d}}`, w.field, replicas)
				testkit.Must(b, server.Patch(types.MergePatchType).AbsPath(collection, "one", w.subresource).Body(patch).Do(ctx).Error())
			}
			b.ReportMetric(float64(cpuNanoseconds(b)-began)/float64(b.N), "cpu-ns/op")
		})
	}
}

func cpuNanoseconds(b *testing.B) int64 {
	var usage syscall.Rusage
	testkit.Must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return usage.Utime.Nano() + usage.Stime.Nano()
}
