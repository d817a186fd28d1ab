package admit

import registrationv1 "k8s.io/api/admissionregistration/v1"

// NotByControlPlane returns a match condition that keeps a webhook from being sent the requests of
// the API server, the scheduler, the controller manager, kube-system's service accounts and the
// nodes. They are then exempt from its rules, and go on with the cluster's upkeep while it is down.
//
// Controllers create most pods, so this does not suit a rule about those.
func NotByControlPlane() registrationv1.MatchCondition {
	return registrationv1.MatchCondition{
		Name: "not-by-the-control-plane",
		Expression: `!(request.userInfo.?username.orValue("") in ["system:apiserver", "system:kube-controller-manager", "system:kube-scheduler"]) && ` +
			`!request.userInfo.?username.orValue("").startsWith("system:serviceaccount:kube-system:") && ` +
			`!("system:nodes" in request.userInfo.?groups.orValue([]))`,
	}
}
