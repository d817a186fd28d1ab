package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"

	"github.com/vestibule/vestibule/plugin/initializers"
	"github.com/vestibule/vestibule/test/internal/cluster"
)

var installMethod = regexp.MustCompile(`(?m)^func \(\w+ \*Gate\) Install\(.*\) error \{$`)

// withoutGate is the shipped server with no gate, storage filter or held create.
// The library has no such switch, so it is built from a copy of Gate.Install that returns at once.
func withoutGate(ctx context.Context, s *server, dir string) error {
	program, err := buildWithoutGate(ctx, dir+".build")
	if err != nil {
		return err
	}
	if err := s.startVestibule(ctx, program, "shipped", dir, "--disable-admission-plugins="+initializers.PluginName); err != nil {
		return err
	}
	// Install adds this check, with the plugin on or off.
	if _, err := s.do(ctx, http.MethodGet, "/readyz/initializer-configuration", nil, http.StatusNotFound); err != nil {
		return fmt.Errorf("the server has a gate: %w", err)
	}
	return nil
}

func buildWithoutGate(ctx context.Context, dir string) (string, error) {
	root, err := cluster.ModuleRoot(ctx)
	if err != nil {
		return "", err
	}
	original := filepath.Join(root, "internal", "gate", "gate.go")
	source, err := os.ReadFile(original)
	if err != nil {
		return "", err
	}
	if !installMethod.Match(source) {
		return "", fmt.Errorf("%s has no line that matches %s", original, installMethod)
	}
	edited, overlay, program := filepath.Join(dir, "gate.go"), filepath.Join(dir, "overlay.json"), filepath.Join(dir, "server")
	replacements, err := json.Marshal(map[string]map[string]string{"Replace": {original: edited}})
	if err := errors.Join(err,
		os.Mkdir(dir, 0o700),
		os.WriteFile(edited, installMethod.ReplaceAll(source, []byte("${0} return nil")), 0o600),
		os.WriteFile(overlay, replacements, 0o600),
	); err != nil {
		return "", err
	}
	cmd := exec.CommandContext(ctx, "go", "build", "-overlay", overlay, "-o", program, "./test/load/server")
	cmd.Dir = root
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building the server without a gate: %w\n%s", err, out)
	}
	return program, nil
}
