package descriptor

import (
	"path"
	"slices"
	"strconv"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/vestibule/vestibule/admit"
)

// Rules match the requests that a cluster sends to a plugin's webhook.
type Rules struct {
	// Fixed matches the same resources in every cluster.
	Fixed admit.Resource
	// Workloads are the subresources to match in each declared workload type. "" is the type itself.
	Workloads []string
}

// Core matches resources of the core group.
func Core(names ...string) admit.Resource { return admit.Resource{Version: "v1", Names: names} }

// Empty reports whether the rules match nothing, whatever is declared.
func (r Rules) Empty() bool { return len(r.Fixed.Names)+len(r.Workloads) == 0 }

// Resources returns the rules for a cluster with these workload types.
func (r Rules) Resources(workloads []schema.GroupResource) (resources []admit.Resource) {
	for _, workload := range workloads {
		var names []string
		for _, subresource := range r.Workloads {
			names = append(names, path.Join(workload.Resource, subresource))
		}
		resources = append(resources, admit.Resource{Group: workload.Group, Version: "*", Names: names})
	}
	return slices.DeleteFunc(append(resources, r.Fixed), func(r admit.Resource) bool { return len(r.Names) == 0 })
}

// A Filter narrows the requests that Rules match. A webhook fails closed, so it must not be sent
// what keeps the cluster running, or what would bring the webhook itself back.
type Filter struct {
	Namespaces *metav1.LabelSelector
	Conditions []registrationv1.MatchCondition
}

// These are parts of CEL match conditions.
const (
	Username = `request.userInfo.?username.orValue("")`
	IsLease  = `request.resource.group == "coordination.k8s.io" && request.resource.resource == "leases"`
	isClaim  = `request.resource.group == "" && request.resource.resource == "persistentvolumeclaims"`
)

// ChangesOutsideExemptNamespaces leaves out the exempt namespaces, and the updates that the plugins
// for pods and claims pass anyway, such as one that removes a finalizer or binds a claim.
func ChangesOutsideExemptNamespaces(exempt []string) Filter {
	filter := Filter{Conditions: []registrationv1.MatchCondition{{
		Name: "creates-or-changes-what-is-judged",
		Expression: `oldObject == null || (` + isClaim + ` ? object.spec.?resources != oldObject.spec.?resources : ` +
			`size(object) != size(oldObject) || object.exists(k, k != "metadata" && (!(k in oldObject) || object[k] != oldObject[k])))`,
	}}}
	if len(exempt) > 0 {
		filter.Namespaces = &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
			{Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpNotIn, Values: exempt},
		}}
	}
	return filter
}

// List returns a CEL list of the texts.
func List(texts []string) string {
	quoted := make([]string, len(texts))
	for i, text := range texts {
		quoted[i] = strconv.Quote(text)
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}
