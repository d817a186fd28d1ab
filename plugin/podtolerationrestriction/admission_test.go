package podtolerationrestriction_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/vestibule/vestibule/plugin/internal/plugintest"
	"github.com/vestibule/vestibule/plugin/podtolerationrestriction"
)

const (
	defaults  = "defaultTolerations"
	whitelist = "tolerationsWhitelist"
	plain     = `{apiVersion: v1, kind: Namespace, metadata: {name: team}}`

	// These are both JSON and YAML.
	one = `{"key": "gpu", "operator": "Equal", "value": "one"}`
	two = `{"key": "gpu", "operator": "Equal", "value": "two"}`
	all = `{"key": "gpu", "operator": "Exists"}`
)

func namespace(key, value string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Namespace, metadata: {name: team, annotations: {scheduler.alpha.kubernetes.io/%s: %q}}}`, key, value)
}

func list(tolerations ...string) string { return "[" + strings.Join(tolerations, ",") + "]" }
func pod(tolerations ...string) string  { return "spec: {tolerations: " + list(tolerations...) + "}" }

func TestDefaults(t *testing.T) {
	const burstable = `containers: [{name: a, resources: {limits: {cpu: "1"}}}]`
	plugintest.Run(t, podtolerationrestriction.Register, []plugintest.Case{
		{Name: "nothing", Host: plain, Object: pod(one)},
		{Name: "from the configuration", Host: plain, Config: "default: " + list(one), Object: pod(), Want: pod(one)},
		{Name: "from the namespace", Host: namespace(defaults, list(two)), Config: "default: " + list(one), Object: pod(), Want: pod(two)},
		{Name: "an empty string overrides", Host: namespace(defaults, ""), Config: "default: " + list(one), Object: pod()},
		{Name: "an empty list overrides", Host: namespace(defaults, " []\r\n"), Config: "default: " + list(one), Object: pod()},
		{Name: "two values of a key", Host: namespace(defaults, list(two)), Object: pod(one), Want: pod(one, two)},
		{Name: "the pod's covers the default", Host: namespace(defaults, list(one)), Object: pod(all)},
		{Name: "the default covers the pod's", Host: namespace(defaults, list(all)), Object: pod(one, two), Want: pod(all)},
		{Name: "an update", Host: namespace(defaults, list(one)), Old: pod(), Object: pod(two)},
		{
			Name: "memory pressure", Host: plain, Object: `spec: {` + burstable + `}`,
			Want: `spec: {tolerations: [{key: node.kubernetes.io/memory-pressure, operator: Exists, effect: NoSchedule}], ` + burstable + `}`,
		},
		{Name: "a zero request is BestEffort", Host: plain, Object: `spec: {containers: [{name: a, resources: {requests: {cpu: "0"}}}]}`},
		{Name: "the pod's own resources decide", Host: plain, Object: `spec: {resources: {}, ` + burstable + `}`},
		{Name: "a conflict", Host: namespace(defaults, list(two)), Config: "rejectConflicts: true", Object: pod(one), Denied: []string{"spec.tolerations[0]"}},
		{Name: "no conflict", Host: namespace(defaults, list(one, two)), Config: "rejectConflicts: true", Object: pod(one), Want: pod(one, two)},
		{Name: "too many", Host: plain, Object: pod(strings.Repeat(one+",", 1001)), Denied: []string{"spec.tolerations"}, Message: "at most 1000"},
		{Name: "no namespace", Object: pod(), Code: 404, Message: `"team" not found`},
	})
}

func TestWhitelist(t *testing.T) {
	const (
		minute  = `{"key": "gpu", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 60}`
		hour    = `{"key": "gpu", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 3600}`
		forever = `{"key": "gpu", "operator": "Exists", "effect": "NoExecute"}`
	)
	plugintest.Run(t, podtolerationrestriction.Register, []plugintest.Case{
		{Name: "any key", Host: namespace(whitelist, `[{"operator": "Exists"}]`), Object: pod(one, hour)},
		{Name: "values", Host: namespace(whitelist, list(one)), Object: pod(two, one, all), Denied: []string{"spec.tolerations[0]", "spec.tolerations[2]"}},
		{Name: "fewer seconds", Host: namespace(whitelist, list(hour)), Object: pod(minute)},
		{Name: "more seconds", Host: namespace(whitelist, list(minute)), Object: pod(hour, forever), Denied: []string{"spec.tolerations[0]", "spec.tolerations[1]"}},
		{Name: "every effect", Host: namespace(whitelist, list(forever)), Object: pod(all), Denied: []string{"spec.tolerations[0]"}},
		{Name: "from the configuration", Host: plain, Config: "whitelist: " + list(one), Object: pod(two), Denied: []string{"spec.tolerations[0]"}},
		{Name: "overridden", Host: namespace(whitelist, "[]"), Config: "whitelist: " + list(one), Object: pod(two)},
		{Name: "an old offender", Host: namespace(whitelist, list(one)), Old: pod(two), Object: pod(two, one)},
		{Name: "a new offender", Host: namespace(whitelist, list(one)), Old: pod(two), Object: pod(two, all), Denied: []string{"spec.tolerations[1]"}},
		{Name: "malformed, and an update of another field", Host: namespace(whitelist, "{"), Old: pod(one), Object: `spec: {hostname: h, tolerations: ` + list(one) + `}`},
	})
}

func TestMalformedAnnotation(t *testing.T) {
	var cases []plugintest.Case
	for _, key := range []string{defaults, whitelist} {
		for _, text := range []string{"{", one, "null", "[] []", "[1]", `[{"kye": "gpu", "operator": "Exists"}]`, `[{"operator": "exists"}]`, `[{"effect": "Never"}]`} {
			cases = append(cases, plugintest.Case{Name: key + text, Host: namespace(key, text), Object: pod(one), Message: key + ` of namespace "team" is malformed`})
		}
	}
	plugintest.Run(t, podtolerationrestriction.Register, cases)
}

func TestBadConfiguration(t *testing.T) {
	plugintest.RefusesConfig(t, podtolerationrestriction.Register, map[string]string{
		`kind: Config`:                   "apiVersion and kind must be",
		`whiteList: []`:                  `unknown field "whiteList"`,
		`default: [{operator: Exist}]`:   "default[0].operator",
		`whitelist: [{effect: Nothing}]`: "whitelist[0].effect",
	})
}
