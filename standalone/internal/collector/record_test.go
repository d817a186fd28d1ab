package collector

import (
	"context"
	"crypto/aes"
	"errors"
	"fmt"
	"strings"
	"testing"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/runtime/schema"
	cbor "k8s.io/apimachinery/pkg/runtime/serializer/cbor/direct"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/server/options/encryptionconfig"
	"k8s.io/apiserver/pkg/storage/value"
	aestransformer "k8s.io/apiserver/pkg/storage/value/encrypt/aes"

	"github.com/vestibule/vestibule/internal/server/embeddedetcd"
	"github.com/vestibule/vestibule/internal/testkit"
)

func storedWidget(name, owner string) string {
	return fmt.Sprintf(`{"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"namespace": "a", "name": %q, "uid": %[1]q,
"ownerReferences": [{"apiVersion": "example.com/v1", "kind": "Widget", "name": %q, "uid": %[2]q}]}}`, name, owner)
}

// failingPuts is an etcd that goes away after some writes.
type failingPuts struct {
	clientv3.KV
	left int
}

func (f *failingPuts) Put(ctx context.Context, key, value string, options ...clientv3.OpOption) (*clientv3.PutResponse, error) {
	if f.left--; f.left < 0 {
		return nil, context.Canceled
	}
	return f.KV.Put(ctx, key, value, options...)
}

// scene is a prefix of etcd, named as its test is.
type scene struct {
	*testing.T
	kv clientv3.KV
}

func (s scene) key(name string) string { return "/" + s.Name() + "/example.com/widgets/a/" + name }

func (s scene) put(name, content string) int64 {
	s.Helper()
	reply, err := s.kv.Put(s.Context(), s.key(name), content)
	testkit.Must(s, err)
	return reply.Header.Revision
}

func (s scene) open() *Record {
	s.Helper()
	r, err := OpenRecord(s.Context(), s.kv, s.Name(), nil)
	testkit.Must(s, err)
	return r
}

// spares checks that the record has just the named objects' references to the owner "gone".
func (s scene) spares(r *Record, names ...string) {
	s.Helper()
	got, err := r.load(s.Context())
	testkit.Must(s, err)
	want := sets.New[link]()
	for _, name := range names {
		want.Insert(newLink(widget(name, living), to("gone")))
	}
	testkit.Equal(s, "the spared references", want, got)
}

func TestRecord(t *testing.T) {
	etcd, err := embeddedetcd.Start(t.Context(), t.TempDir())
	testkit.Must(t, err)
	t.Cleanup(func() { testkit.Must(t, etcd.Close()) })
	kv, err := clientv3.New(clientv3.Config{Endpoints: []string{etcd.URL()}, Logger: zap.NewNop()})
	testkit.Must(t, err)
	defer kv.Close()
	run := func(name string, test func(scene)) { t.Run(name, func(t *testing.T) { test(scene{t, kv}) }) }

	run("is of the moment when it was opened", func(s scene) {
		s.put("old", storedWidget("old", "gone"))
		s.put("owner", storedWidget("owner", "owner"))
		s.put("owned", storedWidget("owned", "owner"))
		r := s.open()
		_, err := kv.Delete(s.Context(), s.key("owner"))
		testkit.Must(s, err)
		s.put("new", storedWidget("new", "gone"))
		s.spares(r, "old")
		s.spares(s.open(), "old")

		testkit.Must(s, s.open().Suspend(s.Context()))
		s.put("owner", storedWidget("owner", "owner"))
		s.spares(s.open(), "old", "new")
	})
	run("is finished after a start that was cut short", func(s scene) {
		var names []string
		for batch := range linksPerKey/100 + 1 {
			var puts []clientv3.Op
			for i := range 100 {
				name := fmt.Sprint(batch, "-", i)
				names, puts = append(names, name), append(puts, clientv3.OpPut(s.key(name), storedWidget(name, "gone")))
			}
			_, err := kv.Txn(s.Context()).Then(puts...).Commit()
			testkit.Must(s, err)
		}
		for writes := range 3 {
			if _, err := (scene{s.T, &failingPuts{kv, writes}}).open().load(s.Context()); !errors.Is(err, context.Canceled) {
				s.Fatalf("a survey with %d writes gave %v", writes, err)
			}
		}
		s.spares(s.open(), names...)
	})
	run("outlasts a compaction", func(s scene) {
		r := s.open()
		s.put("a", storedWidget("a", "gone"))
		_, err := kv.Compact(s.Context(), s.put("b", storedWidget("b", "gone")))
		testkit.Must(s, err)
		if _, err := r.load(s.Context()); !errors.Is(err, rpctypes.ErrCompacted) {
			s.Fatalf("got %v", err)
		}
		s.spares(r, "a", "b")
	})
	run("is not made past an object that cannot be read", func(s scene) {
		for _, content := range []string{`{"metadata": `, "k8s\x00\xff", "k8s:enc:aesgcm:v1:key:"} {
			s.put("broken", content)
			if _, err := s.open().load(s.Context()); err == nil || !strings.Contains(err.Error(), s.key("broken")) {
				s.Errorf("%q gave %v", content, err)
			}
		}
	})
	run("reads what is encrypted or CBOR", func(s scene) {
		block, err := aes.NewCipher(make([]byte, 32))
		testkit.Must(s, err)
		gcm, err := aestransformer.NewGCMTransformer(block)
		testkit.Must(s, err)
		transformer := value.NewPrefixTransformers(nil, value.PrefixTransformer{Prefix: []byte("k8s:enc:aesgcm:v1:key:"), Transformer: gcm})
		for name, key := range map[string]string{"custom": s.key("custom"), "core": "/" + s.Name() + "/secrets/a/core"} {
			sealed, err := transformer.TransformToStorage(s.Context(), []byte(storedWidget(name, "gone")), value.DefaultContext(key))
			testkit.Must(s, err)
			_, err = kv.Put(s.Context(), key, string(sealed))
			testkit.Must(s, err)
		}
		var content map[string]any
		testkit.Must(s, json.Unmarshal([]byte(storedWidget("binary", "gone")), &content))
		binary, err := cbor.Marshal(content)
		testkit.Must(s, err)
		s.put("binary", string(cborPrefix)+string(binary))
		s.put("other", "no object")

		r, err := OpenRecord(s.Context(), kv, s.Name(), encryptionconfig.StaticTransformers{widgets.GroupResource(): transformer, schema.GroupResource{Resource: "secrets"}: transformer})
		testkit.Must(s, err)
		s.spares(r, "custom", "core", "binary")
	})
}
