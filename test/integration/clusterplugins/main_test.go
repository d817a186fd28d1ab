// Package clusterplugins tests quotas, owners and namespaces through a standalone server.
package clusterplugins

import (
	"fmt"
	"log"
	"os"
	"sync/atomic"
	"testing"

	"github.com/vestibule/vestibule/internal/sample"
	"github.com/vestibule/vestibule/internal/testkit"
	"github.com/vestibule/vestibule/standalone"
	"github.com/vestibule/vestibule/vestibuletest"
)

var server *vestibuletest.Server

func TestMain(m *testing.M) {
	var err error
	if server, err = vestibuletest.New(config("--enable-admission-plugins=ResourceQuota,LimitRanger,NamespaceExists,OwnerReferencesPermissionEnforcement")); err != nil {
		log.Fatal(err)
	}
	code := m.Run()
	if err := server.Stop(); err != nil {
		log.Fatal(err)
	}
	os.Exit(code)
}

func config(args ...string) vestibuletest.Config {
	return vestibuletest.Config{
		APIs: []standalone.API{sample.API()}, Admission: sample.ConfigureAdmission, CRDs: os.DirFS("testdata/crds"),
		Args: append(args, "--initializer-config=testdata/initializers.yaml", "--admission-control-config-file=testdata/admission.yaml"),
	}
}

var serial atomic.Int32

func newName() string { return fmt.Sprintf("team-%d", serial.Add(1)) }

// begin returns the administrator of the shared server, and a new namespace.
func begin(t *testing.T) (client, string) {
	t.Parallel()
	admin, name := client{t, server.Admin()}, newName()
	admin.ok(admin.create(namespace(name)))
	return admin, name
}

// gated labels an object so that testdata/initializers.yaml gives it the step setup.example.com.
func gated(obj *object) *object {
	obj.SetLabels(map[string]string{"gated": "true"})
	return obj
}

func namespace(name string) *object {
	return parse(`{apiVersion: v1, kind: Namespace, metadata: {name: %s}}`, name)
}

func configMap(namespace, name string) *object {
	return parse(`{apiVersion: v1, kind: ConfigMap, metadata: {namespace: %s, name: %s}}`, namespace, name)
}

func workload(namespace, name, cpu string) *object {
	return parse(`{apiVersion: sample.vestibule.dev/v1, kind: Workload, metadata: {namespace: %s, name: %s},
		spec: {replicas: 1, template: {spec: {containers: [{name: app, image: app, resources: {requests: {cpu: %q}}}]}}}}`, namespace, name, cpu)
}

// grant returns a client of a new user who has the RBAC rules everywhere.
func grant(admin client, rules string) client {
	admin.Helper()
	name := newName()
	admin.ok(admin.create(parse(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: %s},
		rules: [{apiGroups: [""], resources: [namespaces], verbs: [get]}, %s]}`, name, rules)))
	admin.ok(admin.create(parse(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: %s},
		roleRef: {kind: ClusterRole, name: %[1]s}, subjects: [{kind: User, name: %[1]s}]}`, name)))
	user := client{admin.T, server.User(name)}
	testkit.Eventually(admin.T, func() error {
		_, err := user.get(namespace("default"))
		return err
	})
	return user
}
