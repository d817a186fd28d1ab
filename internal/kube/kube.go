// Package kube has what the gate must know of Kubernetes itself when it is installed in kube-apiserver.
package kube

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"
)

// ControllerWait is the longest that a controller's write is held. Each controller has only a few workers for the whole cluster.
const ControllerWait = time.Second

// creators are the controller manager's accounts that create one object for another.
var creators = []string{
	"cronjob-controller", "daemon-set-controller", "deployment-controller", "endpoint-controller", "endpointslice-controller", "endpointslicemirroring-controller",
	"ephemeral-volume-controller", "job-controller", "replicaset-controller", "replication-controller", "resource-claim-controller", "statefulset-controller",
}

// IsController reports whether u is a controller that counts what it has created by the controller manager's informers.
func IsController(u user.Info) bool {
	if u == nil {
		return false
	}
	namespace, name, _ := serviceaccount.SplitUsername(u.GetName())
	return u.GetName() == user.KubeControllerManager || namespace == metav1.NamespaceSystem && slices.Contains(creators, name)
}

// IsSystem reports whether u is the controller manager, or any account of its namespace.
func IsSystem(u user.Info) bool {
	return u.GetName() == user.KubeControllerManager || slices.Contains(u.GetGroups(), serviceaccount.MakeNamespaceGroupName(metav1.NamespaceSystem))
}

// ServerSees reports whether the server's own informers must see a resource's pending objects: admission looks up
// the namespace of every write, and the repair loops would free the address and ports of a service that they cannot see.
func ServerSees(resource schema.GroupResource) bool {
	return resource == corev1.Resource("namespaces") || resource == corev1.Resource("services")
}

// vital lists, by group, what a cluster writes in order to start, to stay up and to run an initializer's pod. No names stand for all.
var vital = map[string][]string{
	"":                             {"endpoints", "events", "namespaces", "nodes", "resourcequotas", "serviceaccounts"},
	"admissionregistration.k8s.io": nil,
	"apiextensions.k8s.io":         nil,
	"apiregistration.k8s.io":       nil,
	"apps":                         {"controllerrevisions"},
	"certificates.k8s.io":          nil,
	"coordination.k8s.io":          nil,
	"discovery.k8s.io":             nil,
	"events.k8s.io":                nil,
	"flowcontrol.apiserver.k8s.io": nil,
	"internal.apiserver.k8s.io":    nil,
	"networking.k8s.io":            {"ipaddresses", "servicecidrs"},
	"rbac.authorization.k8s.io":    nil,
	"resource.k8s.io":              {"resourceslices"},
	"scheduling.k8s.io":            {"priorityclasses"},
	"storage.k8s.io":               {"csinodes", "csistoragecapacities", "volumeattachments"},
	"vestibule.dev":                nil,
}

// IsVital reports whether a cluster needs the object in order to start or heal. Wildcards skip those.
func IsVital(resource schema.GroupResource, namespace, name string) bool {
	names, listed := vital[resource.Group]
	return listed && (names == nil || slices.Contains(names, resource.Resource)) ||
		namespace == metav1.NamespaceSystem || namespace == metav1.NamespacePublic || namespace == corev1.NamespaceNodeLease ||
		resource == corev1.Resource("configmaps") && name == "kube-root-ca.crt" // No pod starts without it.
}
