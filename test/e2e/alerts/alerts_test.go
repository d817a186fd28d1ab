//go:build e2e

// Package alerts checks the shipped alert rules with promtool.
package alerts

import (
	"os/exec"
	"testing"

	"github.com/vestibule/vestibule/test/internal/cluster"
)

func TestRules(t *testing.T) {
	promtool, err := cluster.Find("promtool")
	cluster.Check(t, err)
	for _, args := range [][]string{
		{"check", "rules", "../../../deploy/alerts.yaml"},
		{"test", "rules", "testdata/cases.yaml"},
	} {
		if out, err := exec.CommandContext(t.Context(), promtool, args...).CombinedOutput(); err != nil {
			t.Errorf("promtool %q: %v\n%s", args, err, out)
		}
	}
}
