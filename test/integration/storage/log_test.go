package storage_test

import (
	"bytes"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"k8s.io/klog/v2"

	"github.com/vestibule/vestibule/internal/testkit"
)

type transcript struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *transcript) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

// line returns the first line that has the part.
func (l *transcript) line(part string) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	for line := range strings.Lines(l.text.String()) {
		if strings.Contains(line, part) {
			return line
		}
	}
	return ""
}

func TestANameCannotForgeALogLine(t *testing.T) {
	s := sceneIn(t, shared)
	log := &transcript{}
	klog.SetOutput(log)
	t.Cleanup(func() { klog.SetOutput(io.Discard) })

	const name = "one\nforged\" line"
	s.gateResource("rbac.authorization.k8s.io", "roles", quickFail)
	s.post("/apis/rbac.authorization.k8s.io/v1/namespaces/default/roles"+optIn, `{"metadata":{"name":"one\nforged\" line"}}`).want(http.StatusAccepted)
	s.plant(s.key(name), s.object(name, `,"uid":"1","labels":{"vestibule.dev/pending":"a.example.com"}`, ""))

	for _, message := range []string{"Deleted a pending object", "state is unreadable"} {
		testkit.Until(t, "the log says "+message, func() bool { return log.line(message) != "" })
		if line := log.line(message); !strings.Contains(line, `forged\" line"`) {
			t.Errorf("the name is not quoted on one line: %q", line)
		}
	}
}
