package upgrade_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"

	"github.com/vestibule/vestibule/internal/sample"
	"github.com/vestibule/vestibule/internal/server/embeddedetcd"
	"github.com/vestibule/vestibule/internal/testkit"
	"github.com/vestibule/vestibule/standalone"
	"github.com/vestibule/vestibule/vestibuletest"
)

func inEtcd(t *testing.T, dir string, use func(clientv3.KV)) {
	etcd, err := embeddedetcd.Start(t.Context(), filepath.Join(dir, "etcd"))
	testkit.Must(t, err)
	defer func() { testkit.Must(t, etcd.Close()) }()
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{etcd.URL()}, Logger: zap.NewNop()})
	testkit.Must(t, err)
	defer client.Close()
	use(client)
}

func getRaw(t *testing.T, config *rest.Config, path string) ([]byte, error) {
	return discovery.NewDiscoveryClientForConfigOrDie(config).RESTClient().Get().AbsPath(path).DoRaw(t.Context())
}

// teamObject returns a config map or a widget, whose UID follows from its name.
func teamObject(kind, name string, owners ...object) object {
	obj := &unstructured.Unstructured{}
	obj.SetAPIVersion(map[string]string{"ConfigMap": "v1", "Widget": "example.com/v1"}[kind])
	obj.SetKind(kind)
	obj.SetNamespace("team")
	obj.SetName(name)
	obj.SetUID(types.UID("uid-of-" + name))
	var references []metav1.OwnerReference
	for _, owner := range owners {
		references = append(references, metav1.OwnerReference{APIVersion: owner.GetAPIVersion(), Kind: owner.GetKind(), Name: owner.GetName(), UID: owner.GetUID()})
	}
	obj.SetOwnerReferences(references)
	return obj
}

// store writes an object as the released server did.
func store(t *testing.T, kv clientv3.KV, obj object) {
	key := "/registry/example.com/widgets/"
	content, err := obj.MarshalJSON()
	testkit.Must(t, err)
	if obj.GetKind() == "ConfigMap" {
		var typed corev1.ConfigMap
		testkit.Must(t, json.Unmarshal(content, &typed))
		key = "/registry/configmaps/"
		content, err = runtime.Encode(protobuf.NewSerializer(nil, nil), &typed)
		testkit.Must(t, err)
	}
	_, err = kv.Put(t.Context(), key+obj.GetNamespace()+"/"+obj.GetName(), string(content))
	testkit.Must(t, err)
}

func TestObjectsWhoseOwnersAreLongGone(t *testing.T) {
	dir, _ := unpack(t, "testdata/3bbc910.tar.gz")
	gone, first, second := teamObject("Widget", "gone"), teamObject("Widget", "first"), teamObject("ConfigMap", "second")
	elsewhere := teamObject("ConfigMap", "elsewhere", first)
	elsewhere.SetNamespace("default")
	namesake := teamObject("Widget", "live") // The archive has one with another UID.
	spared := []object{elsewhere, teamObject("ConfigMap", "of-namesake", namesake), teamObject("Widget", "ownerless", gone)}
	ofFirst, ofSecond := teamObject("ConfigMap", "of-first", first), teamObject("Widget", "of-second", gone, second)
	inEtcd(t, dir, func(kv clientv3.KV) {
		for _, obj := range append([]object{first, second, ofFirst, ofSecond}, spared...) {
			store(t, kv, obj)
		}
	})

	start := func(dir string, args ...string) (*vestibuletest.Server, client) {
		s := vestibuletest.Start(t, vestibuletest.Config{DataDir: dir, APIs: []standalone.API{sample.API()}, Args: args})
		return s, newClient(s.Admin())
	}
	check := func(s *vestibuletest.Server, admin client) {
		t.Helper()
		for _, kind := range []string{"ConfigMap", "Widget"} { // New garbage is collected, whoever its owner was.
			garbage := teamObject(kind, "garbage", gone)
			garbage.SetNamespace("default")
			_, err := in(admin.all, garbage).Create(t.Context(), garbage, metav1.CreateOptions{})
			testkit.Must(t, err)
			admin.awaitGone(t, garbage)
		}
		var want, got []string
		for _, obj := range spared {
			current, err := admin.get(t, obj)
			testkit.Must(t, err)
			testkit.Equal(t, "the owners", obj.GetOwnerReferences(), current.GetOwnerReferences())
			want = append(want, obj.GetNamespace()+"/"+obj.GetName())
		}
		reply, err := getRaw(t, s.Admin(), "/ownerless")
		testkit.Must(t, err)
		var listed []map[string]string
		testkit.Must(t, json.Unmarshal(reply, &listed))
		for _, entry := range listed {
			got = append(got, fmt.Sprint(entry["namespace"], "/", entry["name"]))
		}
		testkit.Equal(t, "/ownerless", want, got)
	}

	s, admin := start(dir)
	admin.remove(t, first) // The survey may not have begun.
	admin.awaitGone(t, ofFirst)
	check(s, admin)
	_, err := getRaw(t, s.User("alice"), "/ownerless")
	testkit.Must(t, testkit.Refusal(err, 403, ""))
	testkit.Must(t, s.Restart())
	check(s, admin)
	backup, err := getRaw(t, s.Admin(), "/backup")
	testkit.Must(t, errors.Join(err, s.Stop()))

	file := filepath.Join(t.TempDir(), "backup")
	testkit.Must(t, os.WriteFile(file, backup, 0o600))
	s, admin = start(t.TempDir(), "--restore-from="+file)
	admin.remove(t, second)
	admin.awaitGone(t, ofSecond)
	check(s, admin)
	testkit.Must(t, s.Stop())

	t.Log("A copy of the keys has other revisions, in another order. An owner goes while no collector watches.")
	var keys []*mvccpb.KeyValue
	inEtcd(t, dir, func(kv clientv3.KV) {
		all, err := kv.Get(t.Context(), "/registry/", clientv3.WithPrefix())
		testkit.Must(t, err)
		keys = slices.DeleteFunc(all.Kvs, func(kv *mvccpb.KeyValue) bool { return string(kv.Key) == "/registry/configmaps/team/second" })
	})
	restored := t.TempDir()
	inEtcd(t, restored, func(kv clientv3.KV) {
		for _, pair := range keys {
			_, err := kv.Put(t.Context(), string(pair.Key), string(pair.Value))
			testkit.Must(t, err)
		}
	})
	s, admin = start(restored)
	admin.awaitGone(t, ofSecond)
	check(s, admin)
}
