apiVersion: vestibule.dev/v1alpha1
kind: InitializerConfiguration
metadata: {name: tenant}
initializers:
- name: tenant.example.com
  rules:
  - {apiGroups: [""], apiVersions: [v1], resources: [namespaces]}
  # A creator can leave the label out. Drop this selector to set up every namespace.
  objectSelector: {matchLabels: {example.com/tenant: "true"}}
  timeoutSeconds: 60
---
# All that the program needs, when it runs as the user tenant-initializer.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: tenant-initializer}
rules:
- {apiGroups: [""], resources: [namespaces], verbs: [get, list, watch, update, patch, initialize]}
- {apiGroups: [""], resources: [resourcequotas], verbs: [create, patch]}
- {apiGroups: [rbac.authorization.k8s.io], resources: [rolebindings], verbs: [create, patch]}
- {apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles], resourceNames: [admin], verbs: [bind]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: tenant-initializer}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tenant-initializer}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: User, name: tenant-initializer}
