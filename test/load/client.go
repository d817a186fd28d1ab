package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"sync/atomic"

	"k8s.io/client-go/rest"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/test/load/internal/work"
)

const (
	configMaps = "/api/v1/namespaces/default/configmaps"
	optIn      = "?includeUninitialized=true"
)

// configMap is what the driver reads and writes of one, on every server.
type configMap struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Metadata   struct {
		Name            string            `json:"name"`
		UID             string            `json:"uid,omitempty"`
		ResourceVersion string            `json:"resourceVersion,omitempty"`
		Labels          map[string]string `json:"labels,omitempty"`
		Annotations     map[string]string `json:"annotations,omitempty"`
		// Initializers is where Kubernetes 1.9 keeps the state.
		Initializers *steps `json:"initializers,omitempty"`
	} `json:"metadata"`
	Data map[string]string `json:"data"`
}

// steps is the part of the state that an initializer needs. Only ours has a token.
type steps struct {
	Pending []struct {
		Name string `json:"name"`
	} `json:"pending"`
	Token string `json:"token,omitempty"`
}

// check returns an error unless c is visible, and has passed exactly these steps in order.
func (c *configMap) check(steps []string) error {
	var want string
	for _, step := range steps {
		want = work.Sign(want, step)
	}
	m := &c.Metadata
	if m.Initializers != nil || m.Labels[initialization.Label] != "" || m.Annotations[initialization.Annotation] != "" {
		return fmt.Errorf("%s is still pending", m.Name)
	}
	if got := c.Data[work.Key]; got != want || m.UID == "" {
		return fmt.Errorf("%s with UID %q has passed the steps %q, not %q", m.Name, m.UID, got, want)
	}
	return nil
}

// client speaks JSON over HTTP/2 and never retries, so every error is seen.
type client struct {
	http  *http.Client
	host  string
	names atomic.Int64
}

func newClient(config *rest.Config) (*client, error) {
	h, err := rest.HTTPClientFor(ownConnection(config))
	return &client{http: h, host: config.Host}, err
}

func ownConnection(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	config.DisableCompression = true
	config.Proxy = http.ProxyURL(nil) // client-go shares no transport that has a proxy function.
	return config
}

// open returns the body of a reply that has the wanted code.
func (c *client) open(ctx context.Context, method, path string, body []byte, want int) (io.ReadCloser, error) {
	req, err := http.NewRequestWithContext(ctx, method, c.host+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Accept", "application/json, */*")
	req.Header.Set("Content-Type", "application/json")
	if method == http.MethodPatch {
		req.Header.Set("Content-Type", "application/merge-patch+json")
	}
	resp, err := c.http.Do(req)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode != want {
		defer resp.Body.Close()
		text, _ := io.ReadAll(io.LimitReader(resp.Body, 500))
		return nil, fmt.Errorf("%s %s: %s: %q", method, path, resp.Status, text)
	}
	return resp.Body, nil
}

func (c *client) do(ctx context.Context, method, path string, body []byte, want int) ([]byte, error) {
	reply, err := c.open(ctx, method, path, body, want)
	if err != nil {
		return nil, err
	}
	defer reply.Close()
	return io.ReadAll(reply)
}

func (c *client) get(ctx context.Context, path string) ([]byte, error) {
	return c.do(ctx, http.MethodGet, path, nil, http.StatusOK)
}

// post creates a new config map.
func (c *client) post(ctx context.Context, query string, want int) ([]byte, error) {
	body := fmt.Appendf(nil, `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"load-%07d","labels":{"app":"load"}},"data":{"greeting":"hello"}}`, c.names.Add(1))
	return c.do(ctx, http.MethodPost, configMaps+query, body, want)
}

// create creates a new config map, and checks that it comes back finished.
func (c *client) create(ctx context.Context, steps []string) error {
	reply, err := c.post(ctx, "", http.StatusCreated)
	if err != nil {
		return err
	}
	var created configMap
	if err := json.Unmarshal(reply, &created); err != nil {
		return err
	}
	return created.check(steps)
}

func (c *client) list(ctx context.Context, query string) ([]configMap, error) {
	reply, err := c.get(ctx, configMaps+query)
	if err != nil {
		return nil, err
	}
	var list struct {
		Items []configMap `json:"items"`
	}
	err = json.Unmarshal(reply, &list)
	return list.Items, err
}

// watch calls seen for each config map that exists, is added or is changed, until it meets an error.
// A server ends a watch that falls behind, so it is resumed, as any controller's is.
func (c *client) watch(ctx context.Context, query string, seen func(*configMap)) error {
	for version := "0"; ; {
		err := c.watchFrom(ctx, query, version, func(eventType string, object *configMap) {
			version = object.Metadata.ResourceVersion
			if eventType != "DELETED" {
				seen(object)
			}
		})
		if !errors.Is(err, io.EOF) {
			return fmt.Errorf("watching %s: %w", query, err)
		}
		log.Printf("resuming the watch of %s", query)
	}
}

func (c *client) watchFrom(ctx context.Context, query, version string, handle func(eventType string, object *configMap)) error {
	body, err := c.open(ctx, http.MethodGet, configMaps+query+"&watch=true&resourceVersion="+version, nil, http.StatusOK)
	if err != nil {
		return err
	}
	defer body.Close()
	for decoder := json.NewDecoder(body); ; {
		var event struct {
			Type   string    `json:"type"`
			Object configMap `json:"object"`
		}
		if err := decoder.Decode(&event); err != nil {
			return err
		}
		if event.Type == "ERROR" {
			return fmt.Errorf("the server cannot go on from version %s", version)
		}
		handle(event.Type, &event.Object)
	}
}
