package runner_test

import (
	"context"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/vestibule/vestibule/initialization/runner"
)

func TestRunRefusesBadArguments(t *testing.T) {
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	const name = "a.example.com"
	for _, test := range []struct {
		want         string
		initializers []*runner.Initializer
	}{
		{"no initializer", nil},
		{"three or more segments", []*runner.Initializer{nil}},
		{"three or more segments", []*runner.Initializer{runner.New("example.com", configMaps, setOwner)}},
		{"three or more segments", []*runner.Initializer{runner.New("a.example.com,b", configMaps, setOwner)}},
		{"63 characters", []*runner.Initializer{runner.New(strings.Repeat("a", 52)+".example.com", configMaps, setOwner)}},
		{"plural, lower-case", []*runner.Initializer{runner.New(name, schema.GroupVersionResource{Version: "v1", Resource: "ConfigMap"}, setOwner)}},
		{"one version", []*runner.Initializer{runner.New(name, schema.GroupVersionResource{Version: "*", Resource: "configmaps"}, setOwner)}},
		{`group "apps/v1"`, []*runner.Initializer{runner.New(name, schema.GroupVersionResource{Group: "apps/v1", Version: "v1", Resource: "deployments"}, setOwner)}},
		{"no function", []*runner.Initializer{runner.New[corev1.ConfigMap](name, configMaps, nil)}},
		{"at least 1", []*runner.Initializer{runner.New(name, configMaps, setOwner, runner.WithConcurrency(0))}},
		{"no clean-up", []*runner.Initializer{runner.New(name, configMaps, setOwner, runner.WithHandOver("example.com/x"))}},
		{"operator's finalizer", []*runner.Initializer{runner.New(name, configMaps, setOwner, runner.WithCleanUp(setOwner), runner.WithHandOver(""))}},
		{"operator's finalizer", []*runner.Initializer{runner.New(name, configMaps, setOwner, runner.WithCleanUp(setOwner), runner.WithHandOver("cleanup.vestibule.dev/x"))}},
		{"given twice", []*runner.Initializer{runner.New(name, configMaps, setOwner), runner.New(name, configMaps.GroupResource().WithVersion("v2"), setOwner)}},
		{"configuration is nil", []*runner.Initializer{runner.New(name, configMaps, setOwner)}},
	} {
		var config *rest.Config
		if err := runner.Run(ended, config, test.initializers...); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("got %v, want an error with %q", err, test.want)
		}
	}
}
