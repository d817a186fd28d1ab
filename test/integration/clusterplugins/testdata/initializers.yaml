apiVersion: vestibule.dev/v1alpha1
kind: InitializerConfiguration
metadata: {name: setup}
initializers:
- name: setup.example.com
  objectSelector: {matchLabels: {gated: "true"}}
  rules:
  - {apiGroups: [""], apiVersions: [v1], resources: [namespaces, configmaps]}
  - {apiGroups: [rbac.authorization.k8s.io], apiVersions: [v1], resources: [rolebindings]}
  - {apiGroups: [sample.vestibule.dev], apiVersions: ["*"], resources: [workloads]}
- name: absent.example.com
  objectSelector: {matchLabels: {gated: briefly}}
  timeoutSeconds: 1
  rules:
  - {apiGroups: [""], apiVersions: [v1], resources: [namespaces]}
- name: provisioned.example.com
  matchConditions: [{name: named, expression: "object.metadata.name == 'provisioned'"}]
  rules:
  - {apiGroups: [""], apiVersions: [v1], resources: [namespaces]}
