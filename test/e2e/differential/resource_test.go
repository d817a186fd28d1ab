//go:build e2e

package differential

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

func (p pair) test(t *testing.T, e entry) {
	p.testDiscovery(t, e)
	for resource, objects := range e.With {
		for _, obj := range objects {
			p.kube.mustCreate(t, resource, obj)
			p.ours.mustCreate(t, resource, obj)
		}
	}
	create := request{method: http.MethodPost, resource: e.Resource, dryRun: true}
	if !slices.Contains(p.ours.resources[e.Resource].Verbs, "get") { // It is a review, which is never stored.
		p.testChanges(t, "create", e, create, e.Object, e.Create)
		return
	}
	obj := named("a"+strings.ToLower(rand.Text()), e.Object)
	p.testChanges(t, "create", e, create, obj, e.Create)
	p.testVerbs(t, e, obj)
}

func (p pair) testDiscovery(t *testing.T, e entry) {
	for _, name := range sets.List(sets.KeySet(p.kube.resources).Union(sets.KeySet(p.ours.resources))) {
		if part, found := strings.CutPrefix(name+"/", e.Resource+"/"); found {
			title := strings.TrimSpace("discovery " + strings.TrimSuffix(part, "/"))
			t.Run(title, func(t *testing.T) {
				report(t, cmp.Diff(p.kube.resources[name], p.ours.resources[name], cmpopts.IgnoreFields(metav1.APIResource{}, "Version")), e.Differs[title])
			})
		}
	}
}

func (p pair) testChanges(t *testing.T, verb string, e entry, r request, obj object, changes []change) {
	for i, c := range changes {
		t.Run(fmt.Sprint(verb, " ", i), func(t *testing.T) {
			t.Logf("the change: %.400s", encode(t, c))
			fields, user, differs := c.split()
			r.body, r.user = overlay(obj, fields), user
			p.compare(t, r, differs, e.Ignore)
		})
	}
}

// testVerbs takes one object from its create to its delete.
func (p pair) testVerbs(t *testing.T, e entry, obj object) {
	name := obj["metadata"].(object)["name"].(string)
	check := func(title string, r request, ignore ...string) {
		r.resource = e.Resource
		t.Run(title, func(t *testing.T) { p.compare(t, r, e.Differs[title], append(ignore, e.Ignore...)) })
	}
	with := func(metadata object) object { return overlay(obj, object{"metadata": metadata}) }
	selecting := func(selectors ...string) url.Values {
		return url.Values{"fieldSelector": {strings.Join(append(selectors, "metadata.name="+name), ",")}}
	}
	labelled := with(object{"labels": object{"a": "b"}})

	for title, metadata := range map[string]object{
		"no name":               {"name": nil},
		"generated name":        {"name": nil, "generateName": "a-"},
		"bad name prefix":       {"generateName": "A_"},
		"name with capitals":    {"name": "A:b"},
		"name with a dot":       {"name": "a.b"},
		"name with a percent":   {"name": "a%b"},
		"long name":             {"name": "<254 bytes>"},
		"bad label":             {"labels": object{"a b": "c"}},
		"unqualified finalizer": {"finalizers": []any{"hold"}},
		"standard finalizer":    {"finalizers": []any{"kubernetes", "example.com/hold"}},
		"generation":            {"generation": 5},
	} {
		check(title, request{method: http.MethodPost, body: with(metadata), dryRun: true}, "metadata.name", "metadata.labels")
	}
	check("get a missing one", request{method: http.MethodGet, name: name})
	check("patch a missing one", request{method: http.MethodPatch, name: name, body: obj})
	check("delete a missing one", request{method: http.MethodDelete, name: name})
	check("create by PUT", request{method: http.MethodPut, name: name, body: obj, dryRun: true})
	check("create by apply", request{method: http.MethodPatch, apply: true, name: name, body: obj, dryRun: true})
	check("create by PUT of status", request{method: http.MethodPut, name: name, subresource: "status", body: obj, dryRun: true})

	check("create", request{method: http.MethodPost, body: obj})
	if e.Settled != nil {
		check("settle", request{method: http.MethodPatch, name: name, subresource: "status", body: object{"status": e.Settled}})
	}
	if got := p.kube.send(t, request{method: http.MethodGet, resource: e.Resource, name: name}); got.Code != http.StatusOK {
		t.Fatalf("the entry's object is not valid: %v", got.Body["message"])
	}
	check("create again", request{method: http.MethodPost, body: obj})
	check("get", request{method: http.MethodGet, name: name})
	check("table of one", request{method: http.MethodGet, name: name, table: true})
	check("table of a list", request{method: http.MethodGet, query: selecting(), table: true})
	for _, selector := range slices.Concat(e.Selectors, []string{"metadata.namespace=" + namespace, "metadata.namespace!=a", "metadata.uid=a"}) {
		check("select "+selector, request{method: http.MethodGet, query: selecting(selector)})
	}

	check("unconditional update", request{method: http.MethodPut, name: name, body: labelled, dryRun: true})
	check("stale update", request{method: http.MethodPut, name: name, body: with(object{"resourceVersion": "1"}), dryRun: true})
	check("label", request{method: http.MethodPatch, name: name, body: labelled, dryRun: true})
	check("label through status", request{method: http.MethodPatch, name: name, subresource: "status", body: labelled, dryRun: true})
	patch := request{method: http.MethodPatch, resource: e.Resource, name: name, dryRun: true}
	p.testChanges(t, "update", e, patch, obj, e.Update)
	patch.subresource = "status"
	p.testChanges(t, "status", e, patch, obj, e.Status)

	check("delete the collection", request{method: http.MethodDelete, query: selecting(), dryRun: true})
	check("dry delete", request{method: http.MethodDelete, name: name, dryRun: true})
	check("add a finalizer", request{method: http.MethodPatch, name: name, body: with(object{"finalizers": []any{"example.com/hold"}})})
	check("delete with a finalizer", request{method: http.MethodDelete, name: name})
	check("remove the finalizer", request{method: http.MethodPatch, name: name, body: with(object{"finalizers": nil})})
}
