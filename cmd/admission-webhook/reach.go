package main

import (
	"strconv"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/vestibule/vestibule/admit"
	"github.com/vestibule/vestibule/plugin/denyescalatingexec"
	"github.com/vestibule/vestibule/plugin/namespaceautoprovision"
	"github.com/vestibule/vestibule/plugin/namespaceexists"
	"github.com/vestibule/vestibule/plugin/ownerreferencespermissionenforcement"
)

// reachOf narrows the requests that a webhook's rules match. A webhook fails closed, so it must not
// be sent what keeps the cluster running, or what would bring the webhook itself back.
func reachOf(webhook string, exempt []string) (*metav1.LabelSelector, []registrationv1.MatchCondition) {
	switch webhook {
	// These two limit what a user may do, which matters most in the namespaces that others exempt.
	case webhookName(denyescalatingexec.PluginName):
		return nil, nil
	case webhookName(ownerreferencespermissionenforcement.PluginName):
		return nil, []registrationv1.MatchCondition{changesAnOwner, notByAnOwningController(), notANodesLease}

	// A selector would make the cluster refuse a request in a missing namespace, and never send it.
	case webhookName(namespaceautoprovision.PluginName), webhookName(namespaceexists.PluginName):
		return nil, []registrationv1.MatchCondition{admit.NotByControlPlane(), notALeaseRenewal,
			{Name: "not-in-an-exempt-namespace", Expression: `!(request.namespace in ` + celList(exempt) + `)`}}
	}
	conditions := []registrationv1.MatchCondition{changesWhatIsJudged}
	if len(exempt) == 0 {
		return nil, conditions
	}
	return &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
		{Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpNotIn, Values: exempt},
	}}, conditions
}

const (
	owners   = `.?metadata.?ownerReferences.orValue([])`
	username = `request.userInfo.?username.orValue("")`
	isLease  = `request.resource.group == "coordination.k8s.io" && request.resource.resource == "leases"`
	isClaim  = `request.resource.group == "" && request.resource.resource == "persistentvolumeclaims"`
)

var (
	changesAnOwner = registrationv1.MatchCondition{
		Name:       "changes-or-blocks-an-owner",
		Expression: `oldObject == null ? object` + owners + `.exists(o, o.?blockOwnerDeletion.orValue(false)) : object` + owners + ` != oldObject` + owners,
	}
	// A heartbeat can give the lease its owner. The node may delete that lease anyway.
	notANodesLease = registrationv1.MatchCondition{
		Name: "not-a-heartbeat",
		Expression: `!(` + isLease + ` && request.namespace == "` + corev1.NamespaceNodeLease + `" && ` +
			username + ` == "system:node:" + request.?name.orValue(""))`,
	}
	// A controller in any namespace stops when it cannot renew its lease.
	notALeaseRenewal = registrationv1.MatchCondition{Name: "not-a-lease-renewal", Expression: `!(` + isLease + ` && request.operation == "UPDATE")`}
	// The plugins pass any other update, such as one that removes a finalizer or binds a claim.
	changesWhatIsJudged = registrationv1.MatchCondition{
		Name: "creates-or-changes-what-is-judged",
		Expression: `oldObject == null || (` + isClaim + ` ? object.spec.?resources != oldObject.spec.?resources : ` +
			`size(object) != size(oldObject) || object.exists(k, k != "metadata" && (!(k in oldObject) || object[k] != oldObject[k])))`,
	}
)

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
	return registrationv1.MatchCondition{Name: "not-by-an-owning-controller", Expression: `!(` + username + ` in ` + celList(users) + `)`}
}

func celList(texts []string) string {
	quoted := make([]string, len(texts))
	for i, text := range texts {
		quoted[i] = strconv.Quote(text)
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}
