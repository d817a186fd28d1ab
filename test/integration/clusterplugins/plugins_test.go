package clusterplugins

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vestibule/vestibule/internal/testkit"
	"github.com/vestibule/vestibule/vestibuletest"
)

func TestNamespaceExists(t *testing.T) {
	t.Parallel()
	s := vestibuletest.Start(t, config("--enable-admission-plugins=NamespaceExists", "--disable-admission-plugins=NamespaceLifecycle"))
	admin := client{t, s.Admin()}
	admin.refused(admin.create(configMap("later", "c")), 404, `namespaces "later" not found`)
	admin.ok(admin.create(namespace("later")))
	admin.ok(admin.create(configMap("later", "c")))
}

func TestNamespaceAutoProvision(t *testing.T) {
	t.Parallel()
	admin := client{t, vestibuletest.Start(t, config("--enable-admission-plugins=NamespaceAutoProvision")).Admin()}
	admin.refused(admin.create(configMap("new", "c"), metav1.DryRunAll), 404, `namespaces "new" not found`)
	admin.ok(admin.create(configMap("new", "c")))
	_, err := admin.get(namespace("new"))
	admin.ok(err)
	admin.refused(admin.create(configMap("Not_A_Name", "c")), 403, "cannot create namespace")

	// The namespace of this name is gated, so the create that asks for it waits.
	created, provisioned := make(chan error, 1), namespace("provisioned")
	go func() { created <- admin.create(configMap("provisioned", "c")) }()
	testkit.Eventually(admin.T, func() error {
		_, err := admin.get(provisioned)
		return err
	})
	_, err = admin.get(configMap("provisioned", "c"))
	admin.refused(err, 404, "")
	admin.ok(admin.answer(provisioned, nil, nil))
	admin.ok(<-created)
}

func TestOwnerReferencesPermissionEnforcement(t *testing.T) {
	admin, ns := begin(t)
	const mayWrite = `{apiGroups: [""], resources: [configmaps], verbs: [create, patch]}`
	writer := grant(admin, mayWrite)
	controller := grant(admin, mayWrite+`, {apiGroups: [sample.vestibule.dev], resources: [workloads/finalizers], verbs: [update]}`)
	admin.ok(admin.create(workload(ns, "w", "1")))
	owner, err := admin.get(workload(ns, "w", "1"))
	admin.ok(err)
	child := configMap(ns, "child")
	child.SetOwnerReferences([]metav1.OwnerReference{{APIVersion: "sample.vestibule.dev/v1", Kind: "Workload", Name: "w", UID: owner.GetUID(), BlockOwnerDeletion: new(true)}})

	admin.refused(writer.create(child), 403, `update workloads.sample.vestibule.dev/finalizers "w"`)
	admin.ok(controller.create(child))
	admin.ok(writer.patch(child, `{"data": {"a": "b"}}`))
	admin.refused(writer.patch(child, `{"metadata": {"ownerReferences": null}}`), 403, `delete configmaps "child"`)

	child.SetName("second")
	child.SetOwnerReferences([]metav1.OwnerReference{{APIVersion: "example.com/v1", Kind: "Job", Name: "j", UID: "2", BlockOwnerDeletion: new(true)}})
	admin.refused(controller.create(child), 403, `update jobs.example.com/finalizers "j"`)
}
