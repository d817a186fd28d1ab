# No Workload is created or changed until someone of the group sre, other than its author, has approved.
apiVersion: vestibule.dev/v1alpha1
kind: InitializerConfiguration
metadata:
  name: approval
checks:
- name: approve.example.com
  rules:
  - apiGroups: [sample.vestibule.dev]
    apiVersions: [v1]
    resources: [workloads]
  subjects:
  - {kind: Group, name: sre}
  timeoutSeconds: 3600
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: workload-reviewer
rules:
- apiGroups: [sample.vestibule.dev]
  resources: [workloads]
  verbs: [get, list, watch]
- apiGroups: [sample.vestibule.dev]
  resources: [workloads/admissionreview]
  verbs: [get, create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: workload-reviewer
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: workload-reviewer}
subjects:
- {kind: Group, name: sre}
