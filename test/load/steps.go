package main

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/initialization/runner"
	"github.com/vestibule/vestibule/test/load/internal/work"
)

// runControllers runs the same minimal controller against us and against Kubernetes 1.9.
// Each step has its own connection and watch, as a separate program would, and no cache or queue.
func runControllers(ctx context.Context, s *server) error {
	for _, step := range s.steps {
		c, err := newClient(s.admin)
		if err != nil {
			return err
		}
		query := "?labelSelector=" + initialization.Label + "%3D" + step
		if s.legacy {
			query = optIn // It cannot select by initializer.
		}
		s.background(ctx, func(ctx context.Context) error {
			return c.watch(ctx, query, func(object *configMap) {
				if body, err := answer(object, step); body != nil || err != nil {
					s.background(ctx, func(ctx context.Context) error {
						if err == nil {
							_, err = c.do(ctx, http.MethodPut, configMaps+"/"+object.Metadata.Name, body, http.StatusOK)
						}
						return err
					})
				}
			})
		})
	}
	return nil
}

// answer returns the object with the step done, or nil if it is not that step's turn.
func answer(object *configMap, step string) ([]byte, error) {
	state := object.Metadata.Initializers
	annotation, ours := object.Metadata.Annotations[initialization.Annotation]
	if ours {
		if err := json.Unmarshal([]byte(annotation), &state); err != nil {
			return nil, err
		}
	}
	if state == nil || len(state.Pending) == 0 || state.Pending[0].Name != step {
		return nil, nil
	}
	object.Data[work.Key] = work.Sign(object.Data[work.Key], step)
	state.Pending = state.Pending[1:]
	if ours {
		text, err := json.Marshal(state)
		if err != nil {
			return nil, err
		}
		object.Metadata.Annotations[initialization.Annotation] = string(text)
	} else if len(state.Pending) == 0 {
		object.Metadata.Initializers = nil
	}
	return json.Marshal(object)
}

// runRunners gives each step a runner of its own.
func runRunners(ctx context.Context, s *server) error {
	for _, initializer := range work.Initializers(s.steps) {
		s.background(ctx, func(ctx context.Context) error { return runner.Run(ctx, ownConnection(s.admin), initializer) })
	}
	return nil
}

// signing is a mutating webhook that takes one step.
func signing(step string) http.Handler {
	return reviewing(func(object *configMap) string {
		patch, _ := json.Marshal(fmt.Appendf(nil, `[{"op":"add","path":"/data/%s","value":%q}]`, work.Key, work.Sign(object.Data[work.Key], step)))
		return fmt.Sprintf(`,"patchType":"JSONPatch","patch":%s`, patch)
	})
}

// reviewing allows every request, and adds the fields that more returns. It decodes no more than a controller does.
func reviewing(more func(*configMap) string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		var review struct {
			Request struct {
				UID    string    `json:"uid"`
				Object configMap `json:"object"`
			} `json:"request"`
		}
		if err := json.NewDecoder(req.Body).Decode(&review); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{"uid":%q,"allowed":true%s}}`,
			review.Request.UID, more(&review.Request.Object))
	})
}

func serveWebhook(handler http.Handler, certificate tls.Certificate) *httptest.Server {
	s := httptest.NewUnstartedServer(handler)
	s.TLS, s.EnableHTTP2 = &tls.Config{Certificates: []tls.Certificate{certificate}}, true
	s.StartTLS()
	return s
}
