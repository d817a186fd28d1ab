package core

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/klog/v2"

	"github.com/vestibule/vestibule/standalone/internal/store"
)

// idleKeys warns of keys that are meant for one resource and limit nothing. They are valid, since its CRD may come later.
func idleKeys(ctx context.Context, self *store.Self, hard corev1.ResourceList) []string {
	keys := slices.DeleteFunc(slices.Sorted(maps.Keys(hard)), isStandardKey)
	if len(keys) == 0 {
		return nil
	}
	served, err := self.Served(ctx)
	if err != nil {
		klog.FromContext(ctx).Error(err, "A quota's keys were not compared with the served resources")
		return nil
	}
	var warnings []string
	for _, key := range keys {
		if advice := adviseOnKey(string(key), served); advice != "" {
			warnings = append(warnings, fmt.Sprintf("spec.hard[%s] limits nothing: %s", key, advice))
		}
	}
	return warnings
}

// typeAmounts maps Kubernetes' keys to what follows RESOURCE.GROUP/ in a key for one type, where that differs.
var typeAmounts = map[string]string{
	"cpu": "requests.millicpu", "requests.cpu": "requests.millicpu", "limits.cpu": "limits.millicpu",
	"memory": "requests.memory", "ephemeral-storage": "requests.ephemeral-storage",
}

func adviseOnKey(key string, served []metav1.APIResource) string {
	prefix, rest, _ := strings.Cut(key, "/")
	counts := prefix == "count"
	written := schema.ParseGroupResource(prefix)
	if counts {
		written = schema.ParseGroupResource(rest)
	}
	var meant []string
	advice := "this server does not serve that resource"
	for _, r := range served {
		// A prefix in quite another group is a storage class, or the domain of an extended resource.
		if !isCalled(r, written.Resource) || !counts && !strings.HasPrefix(r.Group, written.Group) {
			continue
		}
		resource := schema.GroupResource{Group: r.Group, Resource: r.Name}.String()
		right := "count/" + resource
		if !counts {
			right = resource + "/" + cmp.Or(typeAmounts[rest], rest)
		}
		switch quoted := fmt.Sprintf("%q", right); {
		case !r.Namespaced:
			advice = resource + " are not in a namespace"
		case right == key:
			return ""
		case !slices.Contains(meant, quoted):
			meant = append(meant, quoted)
		}
	}
	switch {
	case len(meant) > 0:
		return "use " + strings.Join(meant, " or ")
	case counts:
		return advice
	}
	return ""
}

func isCalled(r metav1.APIResource, name string) bool {
	name = strings.ToLower(name)
	return name == r.Name || name == strings.ToLower(r.Kind) || slices.Contains(r.ShortNames, name)
}
