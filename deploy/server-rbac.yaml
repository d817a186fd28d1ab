# What the server may do on the host. docs/reference/plugins.md lists what further plugins need.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: sample-apiserver
  namespace: vestibule-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: vestibule:sample-apiserver
rules:
# Delegated authentication and authorization.
- apiGroups: [authentication.k8s.io]
  resources: [tokenreviews]
  verbs: [create]
- apiGroups: [authorization.k8s.io]
  resources: [subjectaccessreviews]
  verbs: [create]
# The server follows the host's priority and fairness settings.
- apiGroups: [flowcontrol.apiserver.k8s.io]
  resources: [flowschemas, prioritylevelconfigurations]
  verbs: [list, watch]
- apiGroups: [flowcontrol.apiserver.k8s.io]
  resources: [flowschemas/status]
  verbs: [patch]
# NamespaceLifecycle, and every namespaceSelector.
- apiGroups: [""]
  resources: [namespaces]
  verbs: [get, list, watch]
# The host's webhooks and policies apply to Workloads.
- apiGroups: [admissionregistration.k8s.io]
  resources:
  - mutatingwebhookconfigurations
  - validatingwebhookconfigurations
  - mutatingadmissionpolicies
  - mutatingadmissionpolicybindings
  - validatingadmissionpolicies
  - validatingadmissionpolicybindings
  verbs: [list, watch]
# Events about approvals, rejections and timeouts.
- apiGroups: [""]
  resources: [events]
  verbs: [create, patch]
# Initializers and checks.
- apiGroups: [vestibule.dev]
  resources: [initializerconfigurations]
  verbs: [list, watch]
- apiGroups: [vestibule.dev]
  resources: [initializerconfigurations/status]
  verbs: [patch]
# Tells a CRD that is not installed from one that a restarting host has yet to serve.
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  resourceNames: [initializerconfigurations.vestibule.dev, podpresets.vestibule.dev]
  verbs: [get]
# ResourceQuota.
- apiGroups: [""]
  resources: [resourcequotas]
  verbs: [get, list, watch]
- apiGroups: [""]
  resources: [resourcequotas/status]
  verbs: [update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: vestibule:sample-apiserver
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "vestibule:sample-apiserver"}
subjects:
- {kind: ServiceAccount, namespace: vestibule-system, name: sample-apiserver}
---
# Lets the server read the authorities that the host's proxy and clients are signed by.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: vestibule:sample-apiserver
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: extension-apiserver-authentication-reader}
subjects:
- {kind: ServiceAccount, namespace: vestibule-system, name: sample-apiserver}
