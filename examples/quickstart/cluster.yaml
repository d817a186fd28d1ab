# For "make run-cluster". Outside the system's namespaces, no Deployment is created, and none gets
# other pods, until someone of the group sre, other than its author, has approved.
apiVersion: vestibule.dev/v1alpha1
kind: InitializerConfiguration
metadata:
  name: approval
checks:
- name: approve.example.com
  rules:
  - apiGroups: [apps]
    apiVersions: [v1]
    resources: [deployments]
  namespaceSelector:
    matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system]}
  fields: [spec.template]
  subjects:
  - {kind: Group, name: sre}
  timeoutSeconds: 3600
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: deployment-reviewer
rules:
- apiGroups: [apps]
  resources: [deployments]
  verbs: [get, list, watch]
- apiGroups: [apps]
  resources: [deployments/admissionreview]
  verbs: [get, create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: deployment-reviewer
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: deployment-reviewer}
subjects:
- {kind: Group, name: sre}
