# What record.sh applies before it creates its objects.
apiVersion: v1
kind: Namespace
metadata: {name: team}
---
apiVersion: v1
kind: Namespace
metadata: {name: misspelt}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {plural: widgets, kind: Widget}
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec: {type: object, properties: {size: {type: integer}}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: initializer, namespace: team}
rules:
- apiGroups: ["", example.com, sample.vestibule.dev]
  resources: [configmaps, widgets, workloads]
  verbs: [create, get, update, initialize]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: initializer, namespace: team}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: initializer}
subjects: [{kind: User, name: alice}, {kind: User, name: ivy}]
---
apiVersion: vestibule.dev/v1alpha1
kind: InitializerConfiguration
metadata: {name: steps}
initializers:
- name: first.example.com
  rules: &rules
  - {apiGroups: ["", example.com, sample.vestibule.dev], apiVersions: ["*"], resources: [configmaps, widgets, workloads]}
  objectSelector: {matchLabels: {gate: slow}}
  timeoutSeconds: 604800
- name: second.example.com
  rules: *rules
  objectSelector: {matchLabels: {gate: slow}}
  timeoutSeconds: 604800
  subjects: [{kind: User, name: ivy}]
- name: fail.example.com
  rules: *rules
  objectSelector: {matchLabels: {gate: fail}}
  timeoutSeconds: 120
- name: ignore.example.com
  rules: *rules
  objectSelector: {matchLabels: {gate: ignore}}
  timeoutSeconds: 120
  failurePolicy: Ignore
---
# The rest is invalid, but the recorded server stores it.
apiVersion: vestibule.dev/v1alpha1
kind: InitializerConfiguration
metadata: {name: broken}
initializers:
- name: broken.example.com
  rules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps]}]
  objectSelector: {matchLabels: {gate: broken}}
  matchConditions: [{name: unfinished, expression: "object.spec.replicas >"}]
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: misspelt, namespace: team}
spec:
  hard: {request.cpu: "1", count/configmaps: "100"}
---
apiVersion: v1
kind: LimitRange
metadata: {name: misspelt, namespace: misspelt}
spec:
  limits: [{type: Container, max: {memroy: 1Gi}}]
