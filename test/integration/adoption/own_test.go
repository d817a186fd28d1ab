package adoption_test

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission"
	genericoptions "k8s.io/apiserver/pkg/server/options"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/component-base/featuregate"
	wardle "k8s.io/sample-apiserver/pkg/apis/wardle/v1alpha1"
	"k8s.io/sample-apiserver/pkg/generated/clientset/versioned"

	"github.com/vestibule/vestibule/internal/testkit"
	"github.com/vestibule/vestibule/vestibuletest"
)

// BanFlunder reads Fischers through an informer that only the server's ExtraAdmissionInitializers provides.
func TestAServerKeepsItsOwnAdmission(t *testing.T) {
	decorated := make(chan string, 100)
	gate := utilfeature.DefaultMutableFeatureGate.DeepCopy()
	var given featureGateReader
	config := start(t, vestibuletest.Start(t, vestibuletest.Config{}), "/readyz", func(o *genericoptions.RecommendedOptions) {
		o.Admission.Plugins.Register("Reader", given.factory)
		o.Admission.Plugins.Register("Off", given.factory)
		o.Admission.RecommendedPluginOrder = append(o.Admission.RecommendedPluginOrder, "Reader", "Off")
		o.Admission.DefaultOffPlugins.Insert("Off")
		o.Admission.Decorators = append(o.Admission.Decorators, admission.DecoratorFunc(func(plugin admission.Interface, name string) admission.Interface {
			decorated <- name
			return plugin
		}))
		o.FeatureGate = gate
	})

	var chain []string
	for len(decorated) > 0 {
		chain = append(chain, <-decorated)
	}
	if want := []string{"ValidatingAdmissionWebhook", "Reader", "BanFlunder"}; len(chain) < 3 || !slices.Equal(chain[len(chain)-3:], want) {
		t.Errorf("the server's decorator saw %q, want it to end with %q", chain, want)
	}
	if given.gate != gate {
		t.Error("the plugins were not given the server's feature gate")
	}

	client := versioned.NewForConfigOrDie(config).WardleV1alpha1()
	_, err := client.Fischers().Create(t.Context(), &wardle.Fischer{ObjectMeta: metav1.ObjectMeta{Name: "warden"}, DisallowedFlunders: []string{"banned"}}, metav1.CreateOptions{})
	testkit.Must(t, err)
	testkit.Eventually(t, func() error {
		_, err := client.Flunders(metav1.NamespaceDefault).Create(t.Context(),
			&wardle.Flunder{ObjectMeta: metav1.ObjectMeta{Name: "banned"}}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if apierrors.IsForbidden(err) && strings.Contains(err.Error(), "this name may not be used") {
			return nil
		}
		return fmt.Errorf("want BanFlunder's refusal, got: %w", err)
	})
}

// featureGateReader is a plugin that keeps the feature gate that it is given.
type featureGateReader struct{ gate featuregate.FeatureGate }

func (r *featureGateReader) factory(io.Reader) (admission.Interface, error)   { return r, nil }
func (r *featureGateReader) InspectFeatureGates(gate featuregate.FeatureGate) { r.gate = gate }
func (*featureGateReader) ValidateInitialization() error                      { return nil }
func (*featureGateReader) Handles(admission.Operation) bool                   { return false }
