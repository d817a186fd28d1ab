package options

import (
	"os/exec"
	"strings"
	"testing"
)

func TestAnEmbedderLinksOnlyWhatItNeeds(t *testing.T) {
	linked, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".").Output()
	if err != nil {
		t.Fatal(err)
	}
	for _, unwanted := range []string{"go.etcd.io/etcd/server/", "k8s.io/kubernetes/", "/vestibule/standalone", "/vestibule/internal/sample"} {
		if strings.Contains(string(linked), unwanted) {
			t.Errorf("package options links %s", unwanted)
		}
	}
}
