package kubectl

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/vestibule/vestibule/initialization"
)

func staged(t *testing.T, change initialization.Change) summary {
	annotation, err := json.Marshal(change)
	if err != nil {
		t.Fatal(err)
	}
	return summarize(resource{kind: "ConfigMap"}, &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{
		Name: "web", Annotations: map[string]string{initialization.Staged: string(annotation)},
	}})
}

func objectWith(t *testing.T, fields string) *unstructured.Unstructured {
	obj := &unstructured.Unstructured{}
	if err := obj.UnmarshalJSON([]byte(`{"kind":"Thing",` + fields + `}`)); err != nil {
		t.Fatal(err)
	}
	return obj
}

func TestApprovalAsks(t *testing.T) {
	shown := content{OldObject: objectWith(t, `"size":1`), Object: objectWith(t, `"size":2`), Digest: "abc"}
	for _, test := range []struct {
		interactive   bool
		digest, typed string
		approves      bool
	}{
		{true, "", "y\n", true},
		{true, "", " Yes\r\n", true},
		{true, "", "\ny\n", false},
		{true, "", "yesterday\n", false},
		{true, "", "", false},
		{true, "abc", "", true},
		{false, "", "y\n", false},
		{false, "abc", "", true},
	} {
		streams, in, _, errOut := genericiooptions.NewTestIOStreams()
		in.WriteString(test.typed)
		o := &answerOptions{program: &program{IOStreams: streams, interactive: test.interactive}, digest: test.digest}
		err := o.show(&review{AdmissionRequest: &admissionv1.AdmissionRequest{}}, shown, "approve.example.com")
		if (err == nil) != test.approves || !strings.Contains(errOut.String(), "  -size: 1\n  +size: 2\n") {
			t.Errorf("%+v: got %v after %q", test, err, errOut)
		}
	}
}

func TestDiffOfLabelsShowsAll(t *testing.T) {
	const spec = `"spec":{"a":1,"b":1,"c":1,"d":1,"e":1,"image":"unseen"},"metadata":`
	for among, want := range map[string]bool{"labels": true, "annotations": false} {
		var out strings.Builder
		c := content{OldObject: objectWith(t, spec+`{}`), Object: objectWith(t, spec+`{"`+among+`":{"tier":"production"}}`)}
		if err := c.print(&out); err != nil || strings.Contains(out.String(), "unseen") != want {
			t.Errorf("%s: got %v and\n%s", among, err, &out)
		}
	}
}

func TestDiffShowsControlCodes(t *testing.T) {
	var out strings.Builder
	c := content{OldObject: objectWith(t, `"run":"a b"`), Object: objectWith(t, `"run":"a\u202eb"`)}
	if err := c.print(&out); err != nil || !strings.Contains(out.String(), "+run: a<U+202E>b\n") {
		t.Errorf("got %v and\n%s", err, &out)
	}
}

func TestDifference(t *testing.T) {
	from := objectWith(t, `"spec":{"a/b~":1,"gone":{},"list":[1,2],"null":1,"big":9007199254740992,"kept":1}`)
	to := objectWith(t, `"spec":{"a/b~":2,"new":{"x":null},"list":[2],"null":null,"big":9007199254740993,"kept":1}`)
	encoded, err := json.Marshal(difference(from, to))
	if err != nil {
		t.Fatal(err)
	}
	patch, err := jsonpatch.DecodePatch(encoded)
	if err != nil {
		t.Fatal(err)
	}
	for _, obj := range []*unstructured.Unstructured{from, to} {
		obj.Object["spec"].(map[string]any)["kept"] = "written meanwhile"
	}
	data, err := from.MarshalJSON()
	if err == nil {
		data, err = patch.Apply(data)
	}
	got := &unstructured.Unstructured{}
	if err == nil {
		err = got.UnmarshalJSON(data)
	}
	if diff := cmp.Diff(to, got); err != nil || diff != "" {
		t.Errorf("got %v (-want +got):\n%s", err, diff)
	}
}

func TestAsScale(t *testing.T) {
	replicas := func(n int64) []operation { return []operation{{"add", "/spec/replicas", n}} }
	for to, want := range map[string][]operation{
		`{"size":3}`:                  replicas(3),
		`{}`:                          replicas(0),
		`{"size":1,"pool":{"max":4}}`: replicas(4),
		`{"size":3,"image":"b"}`:      nil,
		`{"size":1,"image":"b"}`:      nil,
	} {
		got, err := asScale(difference(objectWith(t, `"spec":{"size":1}`), objectWith(t, `"spec":`+to)))
		if diff := cmp.Diff(want, got); diff != "" || (err != nil) != (want == nil) {
			t.Errorf("%s: got %v (-want +got):\n%s", to, err, diff)
		}
	}
}
