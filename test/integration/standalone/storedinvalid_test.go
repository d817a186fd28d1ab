package standalone_test

import (
	"fmt"
	"path"
	"path/filepath"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/vestibule/vestibule/internal/sample"
	"github.com/vestibule/vestibule/internal/server/embeddedetcd"
	"github.com/vestibule/vestibule/internal/testkit"
	"github.com/vestibule/vestibule/standalone"
	"github.com/vestibule/vestibule/vestibuletest"
)

func TestStoredInvalidObjectsStayUsable(t *testing.T) {
	t.Parallel()
	etcd, err := embeddedetcd.Start(t.Context(), filepath.Join(t.TempDir(), "etcd"))
	testkit.Must(t, err)
	t.Cleanup(func() { testkit.Must(t, etcd.Close()) })
	direct, err := clientv3.NewFromURL(etcd.URL())
	testkit.Must(t, err)
	defer direct.Close()

	const in = `metadata: {namespace: default, name: a}`
	quota := object(`{apiVersion: v1, kind: ResourceQuota, %s, spec: {hard: {request.cpu: 1, pods: 500m, configmaps: 5}}}`, in)
	stored := []*unstructured.Unstructured{
		quota,
		object(`{apiVersion: v1, kind: LimitRange, %s, spec: {limits: [{type: Container, max: {memroy: 1}}]}}`, in),
		object(`{apiVersion: v1, kind: ConfigMap, %s}`, in),
		object(`{apiVersion: sample.vestibule.dev/v1, kind: Workload, %s, spec: {template: {spec: {containers: [{name: a, image: a, resources: {limits: {memroy: 1}}}]}}}}`, in),
		validatingPolicy("a", `validations: [{expression: "true", message: " "}]`),
	}
	for _, obj := range stored {
		obj.SetUID(uuid.NewUUID())
		obj.SetFinalizers([]string{"first", "second"})
		value, err := obj.MarshalJSON()
		testkit.Must(t, err)
		resource, _ := meta.UnsafeGuessKindToResource(obj.GroupVersionKind())
		_, err = direct.Put(t.Context(), path.Join("/registry", resource.Group, resource.Resource, obj.GetNamespace(), obj.GetName()), string(value))
		testkit.Must(t, err)
	}
	c := newClient(vestibuletest.Start(t, vestibuletest.Config{APIs: []standalone.API{sample.API()}, Args: []string{"--etcd-servers=" + etcd.URL()}}).Admin())
	patch := func(obj *unstructured.Unstructured, patch string) error {
		_, err := c.resource(obj).Patch(t.Context(), obj.GetName(), types.MergePatchType, []byte(patch), metav1.PatchOptions{})
		return err
	}

	testkit.Eventually(t, func() error {
		got, err := c.CoreV1().ResourceQuotas("default").Get(t.Context(), "a", metav1.GetOptions{})
		testkit.Must(t, err)
		if used := got.Status.Used["configmaps"]; used.Value() != 1 {
			return fmt.Errorf("the quota's status is %v", got.Status)
		}
		return nil
	})
	testkit.Must(t, testkit.Refusal(patch(quota, `{"spec": {"hard": {"limit.cpu": 1}}}`), 422, "spec.hard[limit.cpu]"))
	testkit.Must(t, patch(quota, `{"spec": {"hard": {"request.cpu": null, "configmaps": 6}}}`))
	for _, obj := range stored {
		testkit.Must(t, c.resource(obj).Delete(t.Context(), obj.GetName(), metav1.DeleteOptions{}))
		testkit.Must(t, patch(obj, `{"metadata": {"finalizers": ["second"]}}`))
		testkit.Must(t, patch(obj, `{"metadata": {"finalizers": null}}`))
		c.awaitGone(t, obj)
	}
}
