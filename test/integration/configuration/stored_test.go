package configuration

import (
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vestibule/vestibule/internal/testkit"
)

func TestStoredInvalidConfiguration(t *testing.T) {
	t.Parallel()
	ctx, client := t.Context(), configurations(shared.Admin())
	object := oneStep(t, "stored", `""`, "configmaps", strings.Replace(brokenCondition, ">", "> 1", 1))
	object.SetFinalizers([]string{"example.com/keep"})
	create(t, object)

	// An earlier release stored such a condition.
	store, err := clientv3.New(clientv3.Config{Endpoints: []string{etcd.URL()}})
	testkit.Must(t, err)
	defer store.Close()
	shows(t, "stored", "True", "InForce", "False", "configmaps")
	const key = "/registry/vestibule.dev/initializerconfigurations/stored"
	found, err := store.Get(ctx, key)
	testkit.Must(t, err)
	_, err = store.Put(ctx, key, strings.Replace(string(found.Kvs[0].Value), ` 1"`, `"`, 1))
	testkit.Must(t, err)
	shows(t, "stored", "False", "Invalid", "False", "configmaps")

	testkit.Must(t, client.Delete(ctx, "stored", metav1.DeleteOptions{}))
	_, err = client.Patch(ctx, "stored", types.MergePatchType, []byte(`{"metadata": {"finalizers": null}}`), metav1.PatchOptions{})
	testkit.Must(t, err)
	if found, err = store.Get(ctx, key); err != nil || len(found.Kvs) > 0 {
		t.Errorf("got %v, %v; want it gone", found, err)
	}
}
