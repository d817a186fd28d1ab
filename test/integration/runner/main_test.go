// Package runner_test runs initializers against a real server, from outside it and compiled in.
package runner_test

import (
	"context"
	"log"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission"

	"github.com/vestibule/vestibule/admit"
	"github.com/vestibule/vestibule/apis/v1alpha1"
	"github.com/vestibule/vestibule/initialization/runner"
	"github.com/vestibule/vestibule/options"
	"github.com/vestibule/vestibule/vestibuletest"
)

// These initializers are compiled in. What they do to an object is up to the test that made it.
const (
	first   = "first.example.com"
	second  = "second.example.com"
	third   = "third.example.com"
	imposed = "imposed.example.com"
)

var (
	server     *vestibuletest.Server
	configMaps = corev1.SchemeGroupVersion.WithResource("configmaps")
	// scenes maps the name of a config map to its *scene.
	scenes sync.Map
)

func TestMain(m *testing.M) {
	var err error
	if server, err = vestibuletest.New(vestibuletest.Config{Admission: compileIn, Args: []string{"--initializer-wait=55s"}}); err != nil {
		log.Fatal(err)
	}
	m.Run()
	if err := server.Stop(); err != nil {
		log.Fatal(err)
	}
}

func sceneOf(name string) *scene {
	value, _ := scenes.Load(name)
	s, _ := value.(*scene)
	return s
}

func compileIn(o *options.AdmissionOptions) {
	for _, name := range []string{first, second, third} {
		var hooks []runner.Option
		if name == first { // A step with a clean-up shares a write only with later ones.
			hooks = append(hooks, runner.WithCleanUp(func(ctx context.Context, req *runner.Request, obj *corev1.ConfigMap) error {
				return sceneOf(req.Name).cleanUp(name)(ctx, req, obj)
			}))
		}
		o.AddInitializer(runner.New(name, configMaps,
			func(ctx context.Context, req *runner.Request, obj *corev1.ConfigMap) error {
				return sceneOf(req.Name).counted(name, sceneOf(req.Name).compiledIn[name])(ctx, req, obj)
			}, hooks...))
		o.AddInitializer(runner.New(name, namespaces, addCondition(name)))
	}
	o.ImposeInitializer(runner.New(imposed, configMaps, sign(imposed)), v1alpha1.Initializer{
		ObjectSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"imposed": "true"}},
		Subjects:       nobody,
	})
	o.AddCheck(runner.NewCheck(compiledInCheck, configMaps, judge))
	o.ImposeCheck(runner.NewCheck(imposedCheck, configMaps, judge), v1alpha1.Check{
		ObjectSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"check": imposedCheck}},
	})

	resource := admit.Resource{Version: "v1", Names: []string{"configmaps"}}
	o.Register("Scene", admit.Plugin(admit.Validate(resource, func(_ context.Context, _ *admit.Request, obj, old *corev1.ConfigMap) error {
		s := sceneOf(obj.Name)
		if s == nil || s.validate == nil {
			return nil
		}
		if old == nil {
			return s.validate(admission.Create, obj)
		}
		return s.validate(admission.Update, obj)
	})))
}
