package defaulttolerationseconds_test

import (
	"testing"

	"github.com/spf13/pflag"
	"k8s.io/apiserver/pkg/admission"

	"github.com/vestibule/vestibule/plugin/defaulttolerationseconds"
	"github.com/vestibule/vestibule/plugin/internal/plugintest"
)

func TestAdmission(t *testing.T) {
	const (
		notReady    = `{key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300}`
		unreachable = `{key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}`
	)
	pod := func(tolerations string) string { return `spec: {tolerations: [` + tolerations + `]}` }
	adds := func(name, own, added string) plugintest.Case {
		return plugintest.Case{Name: name, Object: pod(own), Want: pod(own + added)}
	}
	plugintest.Run(t, defaulttolerationseconds.Register, []plugintest.Case{
		adds("none", ``, notReady+","+unreachable),
		adds("another key", `{key: gpu, operator: Exists},`, notReady+","+unreachable),
		adds("another effect", `{key: node.kubernetes.io/not-ready, effect: NoSchedule},`, notReady+","+unreachable),
		adds("its own seconds", `{key: node.kubernetes.io/not-ready, effect: NoExecute, tolerationSeconds: 5},`, unreachable),
		adds("any effect", `{key: node.kubernetes.io/unreachable},`, notReady),
		adds("any key", `{operator: Exists, effect: NoExecute}`, ``),
		{Name: "a label on an older object", Old: pod(``), Object: `{metadata: {labels: {a: b}}, ` + pod(``) + `}`},
		{Name: "an update that drops them", Old: pod(notReady + "," + unreachable), Object: pod(``), Want: pod(notReady + "," + unreachable)},
	})
}

func TestFlags(t *testing.T) {
	flags := &pflag.FlagSet{}
	factory := defaulttolerationseconds.Descriptor.WithFlags(flags)
	register := func(plugins *admission.Plugins) { plugins.Register(defaulttolerationseconds.PluginName, factory) }
	if err := flags.Parse([]string{"--default-not-ready-toleration-seconds=0", "--default-unreachable-toleration-seconds=7"}); err != nil {
		t.Fatal(err)
	}
	plugintest.Run(t, register, []plugintest.Case{{Name: "seconds", Object: `spec: {}`, Want: `
spec:
  tolerations:
  - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 0}
  - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 7}`}})
}
