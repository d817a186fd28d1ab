package main

import (
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/vestibule/vestibule/admit"
	"github.com/vestibule/vestibule/apis/v1alpha1"
	"github.com/vestibule/vestibule/internal/catalog"
	"github.com/vestibule/vestibule/plugin/alwayspullimages"
	"github.com/vestibule/vestibule/plugin/defaultstorageclass"
	"github.com/vestibule/vestibule/plugin/denyescalatingexec"
	"github.com/vestibule/vestibule/plugin/limitranger"
	"github.com/vestibule/vestibule/plugin/namespaceautoprovision"
	"github.com/vestibule/vestibule/plugin/namespaceexists"
	"github.com/vestibule/vestibule/plugin/ownerreferencespermissionenforcement"
	"github.com/vestibule/vestibule/plugin/persistentvolumelabel"
	"github.com/vestibule/vestibule/plugin/podpreset"
	"github.com/vestibule/vestibule/plugin/podtolerationrestriction"
	"github.com/vestibule/vestibule/plugin/resourcequota"
	"github.com/vestibule/vestibule/plugin/securitycontextdeny"
	"github.com/vestibule/vestibule/plugin/workload"
)

// declaredIn leaves out the core resources that every Set knows.
func declaredIn(workloads *workload.Set) []schema.GroupResource {
	return workloads.Resources()[len(new(workload.Set).Resources()):]
}

// requestsOf returns the requests that the cluster must send to a plugin.
func requestsOf(plugin string, workloads *workload.Set) []admit.Resource {
	core := func(names ...string) admit.Resource { return admit.Resource{Version: "v1", Names: names} }
	declared := func(suffixes ...string) (resources []admit.Resource) {
		for _, resource := range declaredIn(workloads) {
			r := admit.Resource{Group: resource.Group, Version: "*"}
			for _, suffix := range suffixes {
				r.Names = append(r.Names, resource.Resource+suffix)
			}
			resources = append(resources, r)
		}
		return resources
	}
	switch plugin {
	case namespaceautoprovision.PluginName:
		return []admit.Resource{{Group: "*", Version: "*", Names: []string{"*"}, Scope: "Namespaced"}}
	case namespaceexists.PluginName:
		return []admit.Resource{{Group: "*", Version: "*", Names: []string{"*/*"}, Scope: "Namespaced"}}
	case ownerreferencespermissionenforcement.PluginName:
		return []admit.Resource{{Group: "*", Version: "*", Names: []string{"*/*"}}}
	case persistentvolumelabel.PluginName:
		return []admit.Resource{core("persistentvolumes")}
	case resourcequota.PluginName:
		return declared("", "/scale") // The cluster charges for its own types.
	case denyescalatingexec.PluginName:
		return append(declared("/exec", "/attach"), core("pods/exec", "pods/attach"))
	case defaultstorageclass.PluginName:
		return append(declared(""), core("persistentvolumeclaims"))
	case limitranger.PluginName:
		return append(declared(""), core("pods", "pods/resize", "persistentvolumeclaims"))
	case alwayspullimages.PluginName, securitycontextdeny.PluginName:
		return append(declared(""), core("pods", "pods/ephemeralcontainers"))
	}
	return append(declared(""), core("pods"))
}

func webhookName(plugin string) string { return strings.ToLower(plugin) + ".plugins.vestibule.dev" }

// permissionsOf returns what a plugin must be allowed to do in the cluster.
func permissionsOf(plugin string, workloads *workload.Set) (rules []rbacv1.PolicyRule) {
	allow := func(group, resource string, verbs ...string) {
		rules = append(rules, rbacv1.PolicyRule{APIGroups: []string{group}, Resources: []string{resource}, Verbs: verbs})
	}
	allowDeclared := func(verbs ...string) {
		for _, resource := range declaredIn(workloads) {
			allow(resource.Group, resource.Resource, verbs...)
		}
	}
	for _, resource := range catalog.Watches[plugin] {
		allow(resource.Group, resource.Resource, "list", "watch")
	}
	switch plugin {
	case namespaceautoprovision.PluginName:
		allow("", "namespaces", "get", "create")
	case namespaceexists.PluginName, podtolerationrestriction.PluginName:
		allow("", "namespaces", "get")
	case podpreset.PluginName:
		allow(v1alpha1.PodPresets.Group, v1alpha1.PodPresets.Resource, "list", "watch")
		// This tells a CRD that is not installed from one that a restarting cluster has yet to serve.
		allow("apiextensions.k8s.io", "customresourcedefinitions", "get")
		rules[len(rules)-1].ResourceNames = []string{v1alpha1.PodPresets.GroupResource().String()}
	case denyescalatingexec.PluginName:
		allow("", "pods", "get")
		allowDeclared("get")
	case ownerreferencespermissionenforcement.PluginName:
		allow("authorization.k8s.io", "subjectaccessreviews", "create")
	case resourcequota.PluginName:
		allow("", "resourcequotas/status", "update")
		allowDeclared("get", "list", "watch")
	}
	return rules
}
