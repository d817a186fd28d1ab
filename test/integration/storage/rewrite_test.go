package storage_test

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/vestibule/vestibule/internal/testkit"
	"github.com/vestibule/vestibule/vestibuletest"
)

func TestPendingObjectsMoveToANewStorageVersion(t *testing.T) {
	s := newScene(t)
	s.gate(slow)
	s.stage("old", "", `,"spec":"kept"`)
	// The versions that are not stored lack the field, so a rewrite through one of them would lose it.
	s.redefine(`[{op: replace, path: /spec/versions/0/storage, value: false}, {op: replace, path: /spec/versions/1/storage, value: true},
		{op: add, path: /spec/versions/0, value: {name: v0, served: true, storage: false, schema: {openAPIV3Schema: {type: object}}}},
		{op: add, path: /spec/versions/-, value: {name: v3, served: true, storage: false, schema: {openAPIV3Schema: {type: object}}}}]`)
	testkit.Until(t, "it is stored as v2", func() bool { return strings.HasPrefix(s.stored(s.key("old")), `{"apiVersion":"example.com/v2"`) })
	s.get(s.as("v2").path("/old"+optIn)).want(http.StatusOK, `"spec":"kept"`, "vestibule.dev/pending")
}

func TestPendingObjectsMoveToANewKey(t *testing.T) {
	t.Parallel()
	t.Run("at a restart", func(t *testing.T) { rotateKey(t, (*vestibuletest.Server).Restart) })
	t.Run("at a reload", func(t *testing.T) {
		rotateKey(t, func(*vestibuletest.Server) error { return nil }, "--encryption-provider-config-automatic-reload")
	})
}

// rotateKey puts a new key first in the file, and then calls load.
func rotateKey(t *testing.T, load func(*vestibuletest.Server) error, args ...string) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "encryption.yaml")
	useKeys := func(names ...string) {
		var keys []string
		for _, name := range names {
			keys = append(keys, fmt.Sprintf("{name: %s, secret: %s}", name, base64.StdEncoding.EncodeToString(fmt.Appendf(nil, "%32s", name))))
		}
		testkit.Must(t, os.WriteFile(file, fmt.Appendf(nil, "apiVersion: apiserver.config.k8s.io/v1\nkind: EncryptionConfiguration\n"+
			"resources: [{resources: [configmaps, '*.example.com'], providers: [{aesgcm: {keys: [%s]}}]}]", strings.Join(keys, ", ")), 0o600))
	}
	useKeys("old")
	prefix := "/keys-" + rand.Text()
	server := vestibuletest.Start(t, serverConfig(append(args, "--etcd-prefix="+prefix, "--encryption-provider-config="+file)...))
	s := sceneIn(t, server)
	s.gateResource("*", "configmaps, "+s.plural, slow)
	s.stage("custom", "", "")
	const configMaps = "/api/v1/namespaces/default/configmaps"
	s.post(configMaps+optIn, `{"metadata":{"name":"typed"}}`).want(http.StatusAccepted)

	useKeys("new", "old")
	testkit.Must(t, load(server))
	for _, key := range []string{prefix + "/configmaps/default/typed", prefix + "/example.com/" + s.plural + "/default/custom"} {
		testkit.Until(t, key+" has the new key", func() bool { return strings.HasPrefix(s.stored(key), "k8s:enc:aesgcm:v1:new:") })
	}
	testkit.Equal(t, "the pending objects", []string{"typed"}, s.await(configMaps+"?labelSelector=vestibule.dev/pending", http.StatusOK).names())
}
