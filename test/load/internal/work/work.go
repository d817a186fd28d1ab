// Package work is what every initializer and webhook under load does, wherever it runs.
package work

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/vestibule/vestibule/initialization/runner"
)

// Key is the entry of a config map to which each step appends its name.
const Key = "steps"

// Steps returns the names of n steps.
func Steps(n int) []string {
	names := make([]string, n)
	for i := range names {
		names[i] = fmt.Sprintf("step%d.example.com", i+1)
	}
	return names
}

// Sign returns the entry as the named step leaves it.
func Sign(entry, step string) string { return entry + step + ";" }

// Initializers returns the steps as a user of package runner writes them.
func Initializers(steps []string) []*runner.Initializer {
	var initializers []*runner.Initializer
	for _, step := range steps {
		initializers = append(initializers, runner.New(step, corev1.SchemeGroupVersion.WithResource("configmaps"),
			func(_ context.Context, _ *runner.Request, c *corev1.ConfigMap) error {
				c.Data[Key] = Sign(c.Data[Key], step)
				return nil
			}))
	}
	return initializers
}
