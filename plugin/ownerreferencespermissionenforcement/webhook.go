package ownerreferencespermissionenforcement

import (
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/vestibule/vestibule/internal/catalog/descriptor"
)

// narrow exempts no namespace: what a user may do matters most in those that other plugins exempt.
func narrow([]string) descriptor.Filter {
	const owners = `.?metadata.?ownerReferences.orValue([])`
	changesAnOwner := registrationv1.MatchCondition{
		Name:       "changes-or-blocks-an-owner",
		Expression: `oldObject == null ? object` + owners + `.exists(o, o.?blockOwnerDeletion.orValue(false)) : object` + owners + ` != oldObject` + owners,
	}
	// A heartbeat can give the lease its owner. The node may delete that lease anyway.
	notAHeartbeat := registrationv1.MatchCondition{
		Name: "not-a-heartbeat",
		Expression: `!(` + descriptor.IsLease + ` && request.namespace == "` + corev1.NamespaceNodeLease + `" && ` +
			descriptor.Username + ` == "system:node:" + request.?name.orValue(""))`,
	}
	return descriptor.Filter{Conditions: []registrationv1.MatchCondition{changesAnOwner, notByAnOwningController(), notAHeartbeat}}
}

// notByAnOwningController leaves out those of Kubernetes' own controllers that set or remove owners.
// It names them, since an add-on in kube-system need not have their rights.
func notByAnOwningController() registrationv1.MatchCondition {
	users := []string{user.APIServerUser, user.KubeControllerManager, user.KubeScheduler}
	for _, account := range []string{
		"cronjob-controller", "daemon-set-controller", "deployment-controller", "endpointslice-controller",
		"endpointslicemirroring-controller", "ephemeral-volume-controller", "generic-garbage-collector", "job-controller",
		"replicaset-controller", "replication-controller", "resource-claim-controller", "statefulset-controller",
	} {
		users = append(users, serviceaccount.MakeUsername(metav1.NamespaceSystem, account))
	}
	return registrationv1.MatchCondition{Name: "not-by-an-owning-controller", Expression: `!(` + descriptor.Username + ` in ` + descriptor.List(users) + `)`}
}
