# Each check selects by a label of its own, so an object may have either, both or neither.
apiVersion: vestibule.dev/v1alpha1
kind: InitializerConfiguration
metadata:
  name: chaos-checks
# A Workload first has a quick initializer, and a Widget has none.
initializers:
- name: stamp.example.com
  timeoutSeconds: 3
  sideEffects: None
  webhook: {url: "${URL}/stamp", caBundle: "${AUTHORITY}"}
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: checked}}
  rules:
  - {apiGroups: [sample.vestibule.dev], apiVersions: [v1], resources: [workloads]}
checks:
- name: scan.example.com
  timeoutSeconds: 3
  sideEffects: None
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
