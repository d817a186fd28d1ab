package admit

import (
	"context"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/vestibule/vestibule/admit"
	"github.com/vestibule/vestibule/internal/testkit"
	"github.com/vestibule/vestibule/options"
	"github.com/vestibule/vestibule/vestibuletest"
)

func TestOnlyValidatorsComeAfterInitializers(t *testing.T) {
	nothing := func(context.Context, *admit.Request, *corev1.ConfigMap, *corev1.ConfigMap) error { return nil }
	start := func(admitter admit.Admitter) error {
		server, err := vestibuletest.New(vestibuletest.Config{Admission: func(o *options.AdmissionOptions) {
			o.Register("Late", admit.Plugin(admitter), options.After("Initializers"))
		}})
		if err != nil {
			return err
		}
		return server.Stop()
	}
	if err := start(admit.Mutate(configMaps, nothing)); err == nil || !strings.Contains(err.Error(), `"Late" cannot run after "Initializers"`) {
		t.Errorf("a mutator: got %v, want a refusal that names it", err)
	}
	testkit.Must(t, start(admit.Validate(configMaps, nothing)))
}
