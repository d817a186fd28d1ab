package clusterplugins

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/vestibule/vestibule/internal/codec/manifest"
	"github.com/vestibule/vestibule/internal/testkit"
	"github.com/vestibule/vestibule/test/internal/cluster"
)

func TestTenantExample(t *testing.T) {
	t.Parallel()
	admin, dir := client{t, server.Admin()}, t.TempDir()
	setup, err := os.ReadFile("../../../examples/tenant/setup.yaml")
	admin.ok(err)
	documents, err := manifest.Documents(bytes.NewReader(setup))
	admin.ok(err)
	for _, document := range documents {
		obj := parse("%s", document)
		admin.ok(admin.create(obj))
		defer func() { admin.ok(admin.delete(obj)) }()
	}
	creator := grant(admin, `{apiGroups: [""], resources: [namespaces], verbs: [create]}`)

	program, err := cluster.Build(t.Context(), "examples/tenant")
	admin.ok(err)
	kubeconfig, err := cluster.WriteKubeconfig(dir, server.User("tenant-initializer"))
	admin.ok(err)
	example := &cluster.Process{Path: program, Args: []string{"--kubeconfig", kubeconfig}, Log: filepath.Join(dir, "log")}
	admin.ok(example.Start(t.Context()))
	defer func() {
		admin.ok(example.Stop())
		if t.Failed() {
			t.Log(example.Tail())
		}
	}()

	ns := namespace(newName())
	ns.SetLabels(map[string]string{"example.com/tenant": "true"})
	admin.ok(creator.create(ns))
	_, err = admin.get(parse(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {namespace: %s, name: tenant}}`, ns.GetName()))
	admin.ok(err)
	quota{admin, parse(`{apiVersion: v1, kind: ResourceQuota, metadata: {namespace: %s, name: tenant}}`, ns.GetName()), "configmaps"}.await("0")
	for i := range 10 {
		// The authorizer hears of the binding through a watch.
		testkit.Eventually(admin.T, func() error { return creator.create(configMap(ns.GetName(), fmt.Sprint("c", i))) })
	}
	admin.refused(creator.create(configMap(ns.GetName(), "more")), 403, "exceeded quota: tenant")
	admin.refused(creator.create(configMap("default", "elsewhere")), 403, "cannot create")
}
