// Package hosttest is a host of one cluster-scoped resource, which fails on demand in ways
// that a real API server cannot be made to.
package hosttest

import (
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strconv"
	"sync"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"
)

// Faults holds the status code for each kind of call. Zero means success.
type Faults struct {
	List, Watch, Discovery int
	// Definition is for a GET of the CustomResourceDefinition.
	Definition int
	// Silent makes watches deliver no events.
	Silent bool
}

// Absent is a host that lacks the API.
var Absent = Faults{List: http.StatusNotFound, Watch: http.StatusNotFound, Discovery: http.StatusNotFound, Definition: http.StatusNotFound}

// Host serves lists, watches and discovery.
type Host struct {
	Config *rest.Config

	t        *testing.T
	resource schema.GroupVersionResource
	kind     string

	mu      sync.Mutex
	faults  Faults
	objects map[string]*unstructured.Unstructured
	events  []metav1.WatchEvent // the event at index i has resource version i+2
	changed chan struct{}
	broken  chan struct{}
}

// New starts a host that stops with the test.
func New(t *testing.T, resource schema.GroupVersionResource, kind string, faults Faults) *Host {
	h := &Host{
		t: t, resource: resource, kind: kind, faults: faults,
		objects: map[string]*unstructured.Unstructured{}, changed: make(chan struct{}), broken: make(chan struct{}),
	}
	server := httptest.NewServer(http.HandlerFunc(h.serve))
	t.Cleanup(server.Close)
	h.Config = &rest.Config{Host: server.URL, QPS: -1}
	return h
}

// Set changes the faults, and ends the open watches.
func (h *Host) Set(faults Faults) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.faults = faults
	close(h.broken)
	h.broken = make(chan struct{})
}

// Put stores an object with the given top-level fields, in YAML, and returns its resource version.
func (h *Host) Put(name, fields string) uint64 {
	object := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte(fields), &object.Object); err != nil {
		h.t.Fatal(err)
	}
	return h.write(name, object, false)
}

// Delete removes an object, and returns the resource version of that.
func (h *Host) Delete(name string) uint64 { return h.write(name, &unstructured.Unstructured{}, true) }

func (h *Host) write(name string, object *unstructured.Unstructured, remove bool) uint64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	version := len(h.events) + 2
	object.SetGroupVersionKind(h.resource.GroupVersion().WithKind(h.kind))
	object.SetName(name)
	object.SetResourceVersion(strconv.Itoa(version))
	event := watch.Added
	if h.objects[name] != nil {
		event = watch.Modified
	}
	h.objects[name] = object
	if remove {
		event = watch.Deleted
		delete(h.objects, name)
	}
	h.events = append(h.events, metav1.WatchEvent{Type: string(event), Object: runtime.RawExtension{Object: object}})
	close(h.changed)
	h.changed = make(chan struct{})
	return uint64(version)
}

func (h *Host) serve(w http.ResponseWriter, r *http.Request) {
	h.mu.Lock()
	faults, broken := h.faults, h.broken
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(h.resource.GroupVersion().WithKind(h.kind + "List"))
	list.SetResourceVersion(strconv.Itoa(len(h.events) + 1))
	for _, name := range slices.Sorted(maps.Keys(h.objects)) {
		list.Items = append(list.Items, *h.objects[name])
	}
	h.mu.Unlock()

	w.Header().Set("Content-Type", runtime.ContentTypeJSON)
	switch last := path.Base(r.URL.Path); {
	case last == h.resource.Version:
		reply(w, faults.Discovery, &metav1.APIResourceList{APIResources: []metav1.APIResource{{Name: h.resource.Resource}}})
	case last != h.resource.Resource:
		reply(w, faults.Definition, &metav1.Status{Status: metav1.StatusSuccess})
	case r.URL.Query().Get("watch") != "true":
		reply(w, faults.List, list)
	case faults.Watch != 0:
		reply(w, faults.Watch, nil)
	default:
		h.stream(w, r, faults.Silent, broken)
	}
}

func reply(w http.ResponseWriter, fault int, body runtime.Object) {
	if fault != 0 {
		w.WriteHeader(fault)
		return
	}
	_ = json.NewEncoder(w).Encode(body)
}

func (h *Host) stream(w http.ResponseWriter, r *http.Request, silent bool, broken <-chan struct{}) {
	version, _ := strconv.Atoi(r.URL.Query().Get("resourceVersion"))
	for sent := max(version-1, 0); ; {
		h.mu.Lock()
		events, changed := h.events, h.changed
		h.mu.Unlock()
		for ; sent < len(events) && !silent; sent++ {
			_ = json.NewEncoder(w).Encode(&events[sent])
		}
		_ = http.NewResponseController(w).Flush()
		select {
		case <-changed:
		case <-broken:
			return
		case <-r.Context().Done():
			return
		}
	}
}
