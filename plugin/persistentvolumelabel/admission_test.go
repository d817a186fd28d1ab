package persistentvolumelabel

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	admissiontesting "k8s.io/apiserver/pkg/admission/testing"

	"github.com/vestibule/vestibule/plugin/internal/plugintest"
	"github.com/vestibule/vestibule/plugin/internal/typed"
)

// brokenCloud fails on every NFS volume.
type brokenCloud struct{}

func (brokenCloud) Lookup(_ context.Context, volume *corev1.PersistentVolume) (*Topology, error) {
	if volume.Spec.NFS != nil {
		return nil, errors.New("the cloud is down")
	}
	return nil, nil
}

func save(t *testing.T, file, text string) string {
	t.Helper()
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return file
}

func start(t *testing.T, config string) func(runtime.Object) error {
	t.Helper()
	plugin, err := plugintest.Fixture{Config: config, Initializers: admission.PluginInitializers{WithSource(brokenCloud{})}}.Plugin(t, Register)
	if err != nil {
		t.Fatal(err)
	}
	return func(volume runtime.Object) error {
		a := admission.NewAttributesRecord(volume, nil, schema.GroupVersionKind{}, "", "v",
			corev1.SchemeGroupVersion.WithResource("persistentvolumes"), "", admission.Create, nil, false, nil)
		return admissiontesting.WithReinvocationTesting(t, plugin.(admission.MutationInterface)).Admit(t.Context(), a, plugintest.Objects)
	}
}

func TestAdmit(t *testing.T) {
	inventory := save(t, filepath.Join(t.TempDir(), "volumes.yaml"),
		"\ufeff---\r\n# saved on Windows\r\nvolumes:\r\n- {driver: gcePersistentDisk, id: one, zones: [a], region: r}\r\n")
	config := "inventory: " + inventory + "\ncsi: [{driver: disk.example.com, zoneAttribute: zone}]"
	const (
		disk   = `gcePersistentDisk: {pdName: one}`
		placed = `topology.kubernetes.io/zone: a, topology.kubernetes.io/region: r`
		inA    = `{key: topology.kubernetes.io/zone, operator: In, values: [a]}, {key: topology.kubernetes.io/region, operator: In, values: [r]}`
		ssd    = `{key: ssd, operator: Exists}`
		notB   = `{key: topology.kubernetes.io/zone, operator: NotIn, values: [b]}`
	)
	csi := func(zone string) string {
		return `csi: {driver: disk.example.com, volumeAttributes: {zone: "` + zone + `"}}`
	}
	volume := func(labels, source string, terms ...string) string {
		if len(terms) > 0 {
			source += `, nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [` + strings.Join(terms, `]}, {matchExpressions: [`) + `]}]}}`
		}
		return `{metadata: {labels: {` + labels + `}}, spec: {` + source + `}}`
	}
	for _, tc := range []struct{ name, volume, want, refusal string }{
		{name: "from the inventory", volume: volume("", disk), want: volume(placed, disk, inA)},
		{name: "over a user's value", volume: volume("topology.kubernetes.io/zone: b, app: x", disk), want: volume(placed+", app: x", disk, inA)},
		{name: "every term is confined", volume: volume("", disk, ssd, ssd), want: volume(placed, disk, ssd+","+inA, ssd+","+inA)},
		{name: "a term uses the key", volume: volume("", disk, ssd, notB), want: volume(placed, disk, ssd, notB)},
		{name: "replicated", volume: volume("", csi("b__a")),
			want: volume("topology.kubernetes.io/zone: a__b", csi("b__a"), `{key: topology.kubernetes.io/zone, operator: In, values: [a, b]}`)},
		{name: "an unknown type", volume: volume("", `hostPath: {}`), want: volume("", `hostPath: {}`)},
		{name: "an unknown driver", volume: volume("", `csi: {driver: other}`), want: volume("", `csi: {driver: other}`)},
		{name: "not in the inventory", volume: volume("", `gcePersistentDisk: {pdName: two}`), refusal: `no volume "two"`},
		{name: "no attribute", volume: volume("", csi("")), refusal: "spec.csi.volumeAttributes[zone] is required"},
		{name: "not a label's value", volume: volume("", csi("a b")), refusal: `"a b"`},
		{name: "a failed lookup", volume: volume("", `nfs: {}`), refusal: "the cloud is down"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			admit := start(t, config)
			for _, obj := range []runtime.Object{
				plugintest.Decode[corev1.PersistentVolume](t, tc.volume),
				&unstructured.Unstructured{Object: *plugintest.Decode[map[string]any](t, tc.volume)},
			} {
				if tc.refusal != "" {
					plugintest.WantStatus(t, admit(obj), 403, tc.refusal)
					continue
				}
				plugintest.WantStatus(t, admit(obj), 0)
				got, err := typed.Read[corev1.PersistentVolume](obj, plugintest.Objects)
				if diff := cmp.Diff(plugintest.Decode[corev1.PersistentVolume](t, tc.want), got); diff != "" || err != nil {
					t.Errorf("%T: %v (-want +got):\n%s", obj, err, diff)
				}
			}
		})
	}
}

func TestAnEditedInventoryTakesEffectAtOnce(t *testing.T) {
	file := save(t, filepath.Join(t.TempDir(), "volumes.yaml"), `volumes: [{driver: cinder, id: one, region: r}]`)
	admit := start(t, "inventory: "+file)
	volume := plugintest.Decode[corev1.PersistentVolume](t, `spec: {cinder: {volumeID: two}}`)
	plugintest.WantStatus(t, admit(volume), 403, `no volume "two"`)
	save(t, file, "")
	plugintest.WantStatus(t, admit(volume), 403, "volumes is required")
	save(t, file, `volumes: [{driver: cinder, id: two, region: r}]`)
	plugintest.WantStatus(t, admit(volume), 0)
}

func TestBadConfiguration(t *testing.T) {
	inventory := func(volumes string) string {
		return "inventory: " + save(t, filepath.Join(t.TempDir(), "volumes.yaml"), "volumes: ["+volumes+"]")
	}
	for config, want := range map[string]string{
		`inventry: x`:               `unknown field "inventry"`,
		`inventory: missing.yaml`:   "missing.yaml",
		`csi: [{zoneAttribute: z}]`: "csi[0].driver is required",
		`csi: [{driver: d}]`:        "csi[0]: set zoneAttribute",
		`csi: [{driver: d, zoneAttribute: z}, {driver: d, zoneAttribute: z}]`: "csi[1].driver",

		inventory(`{driver: d, id: a}`):                                           "volumes.yaml: volumes[0]: it has neither",
		inventory(`{driver: d, id: a, zone: z}`):                                  `unknown field "volumes[0].zone"`,
		inventory(`{driver: d, id: a, region: r}, {driver: d, id: a, region: r}`): "listed twice",
	} {
		if _, err := loadConfig(strings.NewReader(config)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: error = %v, want %q", config, err, want)
		}
	}
}
