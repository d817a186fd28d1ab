package collector

import (
	"slices"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	listers "k8s.io/apiextensions-apiserver/pkg/client/listers/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
)

// resource is a served resource, in the version in which the collector reads it.
type resource struct {
	schema.GroupVersionResource
	kind       string
	namespaced bool
}

func (r *resource) groupKind() schema.GroupKind {
	return schema.GroupKind{Group: r.Group, Kind: r.kind}
}

// catalog has the resources whose objects can own and be owned.
type catalog struct {
	compiledIn  map[schema.GroupResource]*resource
	definitions listers.CustomResourceDefinitionLister
}

// find returns nil if the resource is not served.
func (c catalog) find(name schema.GroupResource) *resource {
	if r := c.compiledIn[name]; r != nil {
		return r
	}
	crd, err := c.definitions.Get(name.String())
	if err != nil { // A cache fails only to find.
		return nil
	}
	return customResource(crd)
}

func (c catalog) all() []*resource {
	names := sets.KeySet(c.compiledIn)
	crds, _ := c.definitions.List(labels.Everything()) // A cache cannot fail.
	for _, crd := range crds {
		names.Insert(schema.ParseGroupResource(crd.Name))
	}
	var all []*resource
	for name := range names {
		if r := c.find(name); r != nil {
			all = append(all, r)
		}
	}
	return all
}

// customResource prefers the stored version, which is the likeliest to be read without a conversion webhook.
func customResource(crd *apiextensionsv1.CustomResourceDefinition) *resource {
	var version string
	for _, v := range crd.Spec.Versions {
		if v.Served && (v.Storage || version == "") {
			version = v.Name
		}
	}
	if version == "" || !apihelpers.IsCRDConditionTrue(crd, apiextensionsv1.Established) {
		return nil
	}
	return &resource{schema.ParseGroupResource(crd.Name).WithVersion(version), crd.Status.AcceptedNames.Kind, crd.Spec.Scope == apiextensionsv1.NamespaceScoped}
}

// collectable picks from discovery those of the stored resources that have the verbs for it.
// As in Kubernetes, events are left out: they are many, and they expire.
func collectable(lists []*metav1.APIResourceList, stored []schema.GroupResource) map[schema.GroupResource]*resource {
	found := map[schema.GroupResource]*resource{}
	for _, list := range lists {
		version := schema.FromAPIVersionAndKind(list.GroupVersion, "").GroupVersion()
		for _, r := range list.APIResources {
			gvr := version.WithResource(r.Name)
			isEvents := r.Name == "events" && (gvr.Group == "" || gvr.Group == "events.k8s.io")
			if !isEvents && slices.Contains(stored, gvr.GroupResource()) && sets.New(r.Verbs...).HasAll("get", "list", "watch", "delete") {
				found[gvr.GroupResource()] = &resource{gvr, r.Kind, r.Namespaced}
			}
		}
	}
	return found
}
