package main

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync/atomic"

	admissionv1 "k8s.io/api/admission/v1"
)

const workloads = "/apis/sample.vestibule.dev/v1/namespaces/default/workloads"

// unchecked compares writes that need no check, to workloads that have passed one, with the same where none is configured.
func (b *bench) unchecked(ctx context.Context) error {
	var calls, serial atomic.Int64
	webhook := servePasses(&calls)
	defer webhook.Close()
	return b.with(ctx, func(ctx context.Context, sides []*server) error {
		authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: webhook.Certificate().Raw})
		configuration := fmt.Appendf(nil, `{"apiVersion":"vestibule.dev/v1alpha1","kind":"InitializerConfiguration","metadata":{"name":"load"},"checks":[{
			"name":"scan.example.com","rules":[{"apiGroups":["sample.vestibule.dev"],"apiVersions":["v1"],"resources":["workloads"]}],
			"fields":["spec.template"],"webhook":{"url":%q,"caBundle":%q}}]}`, webhook.URL, base64.StdEncoding.EncodeToString(authority))
		if _, err := sides[0].do(ctx, http.MethodPost, ourConfigurations, configuration, http.StatusCreated); err != nil {
			return err
		}
		// A client takes an object for the length of a write, so that no two conflict.
		idle := make(chan string, max(32, slices.Max(b.clients)))
		for i := range cap(idle) {
			name := fmt.Sprint("load-", i)
			body := fmt.Appendf(nil, `{"apiVersion":"sample.vestibule.dev/v1","kind":"Workload","metadata":{"name":%q,"labels":{"app":"load"}},
				"spec":{"template":{"spec":{"containers":[{"name":"app","image":"example.com/app:1"}]}}}}`, name)
			for _, s := range sides {
				if _, err := s.do(ctx, http.MethodPost, workloads, body, http.StatusCreated); err != nil {
					return err
				}
			}
			idle <- name
		}
		created := calls.Load()
		if created < int64(cap(idle)) {
			return fmt.Errorf("the check saw %d of %d creates", created, cap(idle))
		}
		for _, w := range []struct{ work, subresource, patch string }{
			{"Unguarded field, against no check", "", `{"spec":{"replicas":%d}}`},
			{"Status, against no check", "/status", `{"status":{"replicas":%d}}`},
		} {
			if _, err := b.compareRates(ctx, w.work, sides, func(s *server) error {
				name := <-idle
				defer func() { idle <- name }()
				_, err := s.do(ctx, http.MethodPatch, workloads+"/"+name+w.subresource, fmt.Appendf(nil, w.patch, serial.Add(1)), http.StatusOK)
				return err
			}); err != nil {
				return err
			}
		}
		if n := calls.Load() - created; n > 0 {
			return fmt.Errorf("the check was called for %d writes that do not need it", n)
		}
		return nil
	}, vestibule("shipped", 0, nil), vestibule("shipped", 0, nil))
}

// servePasses starts a webhook that passes everything, and counts its calls.
func servePasses(calls *atomic.Int64) *httptest.Server {
	return httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		var review admissionv1.AdmissionReview
		if err := json.NewDecoder(req.Body).Decode(&review); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		calls.Add(1)
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{"uid":%q,"allowed":true}}`, review.Request.UID)
	}))
}
