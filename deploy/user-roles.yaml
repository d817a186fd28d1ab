# Bind this to each initializer's service account.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: vestibule:workload-initializer
rules:
- apiGroups: [sample.vestibule.dev]
  resources: [workloads]
  verbs: [get, list, watch, update, patch, initialize]
---
# Bind this to the subjects of each check, be they people or programs. It lets them change nothing.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: vestibule:workload-reviewer
rules:
- apiGroups: [sample.vestibule.dev]
  resources: [workloads]
  verbs: [get, list, watch]
- apiGroups: [sample.vestibule.dev]
  resources: [workloads/admissionreview]
  verbs: [get, create]
---
# The verbs are listed because "*" would include initialize, with which a creator can skip its initializers.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: vestibule:workload-editor
  labels:
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
- apiGroups: [sample.vestibule.dev]
  resources: [workloads]
  verbs: [get, list, watch, create, update, patch, delete, deletecollection]
- apiGroups: [sample.vestibule.dev]
  resources: [workloads/scale]
  verbs: [get, update, patch]
# To read a staged change, and to withdraw it.
- apiGroups: [sample.vestibule.dev]
  resources: [workloads/admissionreview]
  verbs: [get, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: vestibule:workload-viewer
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
- apiGroups: [sample.vestibule.dev]
  resources: [workloads]
  verbs: [get, list, watch]
- apiGroups: [sample.vestibule.dev]
  resources: [workloads/scale]
  verbs: [get]
