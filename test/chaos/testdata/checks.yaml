# Each check selects by a label of its own, so an object may have either, both or neither.
apiVersion: vestibule.dev/v1alpha1
kind: InitializerConfiguration
metadata:
  name: chaos-checks
checks:
- name: scan.example.com
  timeoutSeconds: 3
  webhook: {url: "${URL}", caBundle: "${AUTHORITY}"}
  fields: [spec.replicas]
  objectSelector: {matchLabels: {scan.example.com/needed: "true"}}
  rules:
  - {apiGroups: [sample.vestibule.dev], apiVersions: [v1], resources: [workloads]}
  - {apiGroups: [example.com], apiVersions: [v1], resources: [widgets]}
- name: approve.example.com
  timeoutSeconds: 3
  subjects: [{kind: User, name: approver}]
  objectSelector: {matchLabels: {approve.example.com/needed: "true"}}
  rules:
  - {apiGroups: [sample.vestibule.dev], apiVersions: [v1], resources: [workloads]}
  - {apiGroups: [example.com], apiVersions: [v1], resources: [widgets]}
