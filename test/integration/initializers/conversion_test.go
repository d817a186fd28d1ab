package initializers_test

import (
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/vestibule/vestibule/internal/testkit"
)

// carelessConverter replaces the labels and annotations of whatever it converts.
func carelessConverter(w http.ResponseWriter, req *http.Request) {
	var review apiextensionsv1.ConversionReview
	if err := json.NewDecoder(req.Body).Decode(&review); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	review.Response = &apiextensionsv1.ConversionResponse{UID: review.Request.UID, Result: metav1.Status{Status: metav1.StatusSuccess}}
	for _, raw := range review.Request.Objects {
		obj := &unstructured.Unstructured{}
		if err := obj.UnmarshalJSON(raw.Raw); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		obj.SetAPIVersion(review.Request.DesiredAPIVersion)
		obj.SetLabels(map[string]string{"converted": "yes"})
		obj.SetAnnotations(nil)
		review.Response.ConvertedObjects = append(review.Response.ConvertedObjects, runtime.RawExtension{Object: obj})
	}
	w.Header().Set("Content-Type", jsonType)
	_ = json.NewEncoder(w).Encode(review)
}

func TestConverterCannotRevealOrStrand(t *testing.T) {
	t.Parallel()
	converter := httptest.NewTLSServer(http.HandlerFunc(carelessConverter))
	t.Cleanup(converter.Close)
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: converter.Certificate().Raw})
	const definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
	admin := newClient(t, shared.Admin())
	admin.post(definitions, parse(t, fmt.Sprintf(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gadgets.converted.example.com}
spec:
  group: converted.example.com
  scope: Namespaced
  names: {plural: gadgets, kind: Gadget}
  conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {url: %q, caBundle: %q}}}
  versions:
  - {name: v1, served: true, storage: true, schema: &any {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
  - {name: v2, served: true, storage: false, schema: *any}`, converter.URL, base64.StdEncoding.EncodeToString(authority)))).want(http.StatusCreated)
	t.Cleanup(func() { admin.delete(definitions + "/gadgets.converted.example.com").want(http.StatusOK) })

	v1 := sceneIn(t, shared, "converted", kind{"converted.example.com/v1", "Gadget", "gadgets", "spec: {}"}, stepA, stepB)
	v2 := v1.as(kind{"converted.example.com/v2", "Gadget", "gadgets", "spec: {}"})
	for _, creator := range []*scene{v2, v1} {
		create := creator.hold("one")
		for _, s := range []*scene{v1, v2} {
			s.waitsFor("one", stepA, stepB)
			testkit.Until(t, "the list is served", func() bool { return s.alice.get(s.path()).code == http.StatusOK })
			testkit.Equal(t, "the list", nil, s.alice.get(s.path()).names())
			s.alice.merge(s.path("one"), `{"spec":{"size":2}}`).want(http.StatusForbidden)
		}
		v2.finish(v2.ivy, "one").want(http.StatusOK)
		v1.waitsFor("one", stepB)
		v2.finish(v2.ivy, "one").want(http.StatusOK)
		testkit.Equal(t, "the reply's version", creator.kind.apiVersion, create.want(http.StatusCreated).object().GetAPIVersion())
		v1.alice.delete(v1.path("one")).want(http.StatusOK)
	}
}
