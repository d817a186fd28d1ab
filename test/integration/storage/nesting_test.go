package storage_test

import (
	"bytes"
	"fmt"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"

	"github.com/vestibule/vestibule/internal/testkit"
)

func nested(key string, levels int) string {
	return strings.Repeat(`{"`+key+`":`, levels-1) + "{}" + strings.Repeat("}", levels-1)
}

func managedFields(levels int) string {
	return `,"managedFields":[{"manager":"m","operation":"Update","apiVersion":"v1","fieldsType":"FieldsV1","fieldsV1":` + nested("f:a", levels) + `}]`
}

func TestDeepWritesAreRefused(t *testing.T) {
	s := newScene(t)
	const limit = "the limit is 1000"
	lists := func(levels int) string {
		return `,"spec":` + strings.Repeat("[", levels-1) + strings.Repeat("]", levels-1)
	}
	s.post(s.path(""), s.object("at-the-limit", "", lists(1000))).want(http.StatusCreated)
	s.post(s.path(""), s.object("brackets", "", `,"spec":"\"`+strings.Repeat("{", 30000)+`"`)).want(http.StatusCreated)

	s.post(s.path(""), s.object("lists", "", lists(1001))).want(http.StatusBadRequest, limit)
	// This request is within the limit, and its managed fields are not.
	s.post(s.path(""), s.object("maps", "", `,"spec":`+nested("a", 998))).want(http.StatusBadRequest, limit)
	s.merge(s.path("/brackets"), `{"spec":`+nested("a", 998)+`}`).want(http.StatusBadRequest, limit)
	s.do(http.MethodPatch, s.path("/applied?fieldManager=m"), "application/apply-patch+yaml", s.object("applied", "", lists(1001))).want(http.StatusBadRequest, limit)
	s.post("/api/v1/namespaces/default/configmaps", `{"metadata":{"name":"typed"`+managedFields(1000)+`}}`).want(http.StatusBadRequest, limit)

	testkit.Equal(t, "what is stored", []string{"at-the-limit", "brackets"}, s.get(s.path("")).names())
	s.get(s.path("/brackets")).want(http.StatusOK, strings.Repeat("{", 30000))
}

func TestDeepObjectsThatAreStored(t *testing.T) {
	s := newScene(t)
	s.gate(quickFail)
	s.plant(s.key("deep"), s.object("deep", `,"uid":"1","finalizers":["example.com/f"]`, `,"spec":`+nested("a", 2000)))
	s.plant(s.key("too-deep"), s.object("too-deep", `,"uid":"2"`+managedFields(9999), `,"spec":`+nested("a", 9998)+`,"tail":"kept"`))
	s.plant(s.key("too-deep-for-a-list"), s.object("too-deep-for-a-list", `,"uid":"3"`, `,"spec":`+nested("a", 9999)))

	s.get(s.path("/deep")).want(http.StatusOK, nested("a", 2000))
	s.get(s.path("/too-deep")).want(http.StatusOK, "vestibule.dev/truncated", `"tail":"kept"`)
	testkit.Equal(t, "the list", []string{"deep", "too-deep", "too-deep-for-a-list"}, s.get(s.path("")).names())
	s.get(s.path("?watch=true&timeoutSeconds=2")).want(http.StatusOK, `"name":"too-deep"`)
	s.create("other").want(http.StatusGatewayTimeout, "InitializerTimedOut")

	for _, name := range []string{"deep", "too-deep", "too-deep-for-a-list"} {
		s.delete(s.path("/" + name)).want(http.StatusOK)
	}
	s.merge(s.path("/deep"), `{"metadata":{"finalizers":null}}`).want(http.StatusOK)
	testkit.Equal(t, "what is left", nil, s.get(s.path("")).names())
}

func TestDeepManagedFieldsThatAreStoredAsProtobuf(t *testing.T) {
	s := newScene(t).in("protobuf")
	fields := &metav1.FieldsV1{}
	fields.SetRawString(nested("f:a", 9996))
	var value bytes.Buffer
	testkit.Must(t, protobuf.NewSerializer(nil, nil).Encode(&corev1.ConfigMap{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"},
		ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: "deep", UID: "1",
			ManagedFields: []metav1.ManagedFieldsEntry{{Manager: "m", FieldsType: "FieldsV1", FieldsV1: fields}}},
	}, &value))
	s.plant("/registry/configmaps/"+s.namespace+"/deep", value.String())
	testkit.Equal(t, "the list", []string{"deep"}, s.get(fmt.Sprintf("/api/v1/namespaces/%s/configmaps", s.namespace)).names())
}
