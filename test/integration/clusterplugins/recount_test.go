package clusterplugins

import (
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/vestibule/vestibule/internal/testkit"
	"github.com/vestibule/vestibule/vestibuletest"
)

func TestAResourceThatCannotBeReadFreezesOnlyItsOwnKeys(t *testing.T) {
	t.Parallel()
	stalled := httptest.NewTLSServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		select {
		case <-r.Context().Done():
		case <-t.Context().Done():
		}
	}))
	t.Cleanup(stalled.Close)
	// The broken resource would hold up the shared server's deletions of namespaces.
	admin := client{t, vestibuletest.Start(t, config("--enable-admission-plugins=ResourceQuota")).Admin()}

	const schema = `schema: {openAPIV3Schema: {type: object}}`
	crd := parse(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: notes.example.com}, spec: {
		group: example.com, scope: Namespaced, names: {plural: notes, kind: Note},
		versions: [{name: v1beta1, served: true, storage: true, %s}, {name: v1, served: true, storage: false, %[1]s}]}}`, schema)
	admin.ok(admin.create(crd))
	testkit.Eventually(admin.T, func() error {
		return admin.create(parse(`{apiVersion: example.com/v1beta1, kind: Note, metadata: {namespace: default, name: note}}`))
	})
	authority := base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: stalled.Certificate().Raw}))
	admin.ok(admin.patch(crd, fmt.Sprintf(`{"spec": {"conversion": {"strategy": "Webhook",
		"webhook": {"conversionReviewVersions": ["v1"], "clientConfig": {"url": %q, "caBundle": %q}}}}}`, stalled.URL, authority)))

	// There are more quotas than the recount has workers.
	var quotas []quota
	for range 6 {
		q := limit(admin, "default", "count/configmaps", "1")
		admin.ok(admin.patch(q.object, `{"spec": {"hard": {"count/notes.example.com": "5"}}}`))
		quotas = append(quotas, q)
	}
	settings := configMap("default", "settings")
	admin.ok(admin.create(settings))
	admin.ok(admin.delete(settings))
	for _, q := range quotas {
		q.await("0")
	}
	notes := quota{admin, quotas[0].object, "count/notes.example.com"}
	admin.ok(notes.uses(""))

	admin.ok(admin.patch(crd, `{"spec": {"conversion": {"strategy": "None", "webhook": null}}}`))
	stalled.CloseClientConnections()
	notes.await("1")
}

func TestADeviceIsChargedAndReleased(t *testing.T) {
	admin, ns := begin(t)
	withDevices := func(name string, devices int) *object {
		return parse(`{apiVersion: sample.vestibule.dev/v1, kind: Workload, metadata: {namespace: %s, name: %s},
			spec: {replicas: 2, template: {spec: {containers: [{name: app, image: app, resources: {limits: {example.com/gpu: %d}}}]}}}}`, ns, name, devices)
	}
	first := withDevices("first", 1)
	admin.ok(admin.create(first))
	q := limit(admin, ns, "requests.example.com/gpu", "3")
	admin.ok(q.uses("2"))
	admin.refused(admin.create(withDevices("second", 1)), 403, "requested: requests.example.com/gpu=2")
	admin.ok(admin.delete(first))
	q.await("0")
	admin.ok(admin.create(withDevices("second", 1)))
}
