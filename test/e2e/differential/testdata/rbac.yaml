- resource: roles.rbac.authorization.k8s.io
  object: &role {rules: [{verbs: [get], apiGroups: [""], resources: [configmaps]}]}
  create: &rules
  - {rules: null}
  - {rules: {verbs: null}}
  - {rules: {apiGroups: null}}
  - {rules: {resources: null}}
  - {rules: {apiGroups: null, resources: null}}
  - {rules: {nonResourceURLs: [/a]}}
  - {rules: [{verbs: [get], nonResourceURLs: [/a]}]}
  - {as: granter}
  - {as: granter, rules: {verbs: [list]}}
  update: *rules
- resource: clusterroles.rbac.authorization.k8s.io
  object: *role
  create: *rules
  update: *rules
- resource: clusterroles.rbac.authorization.k8s.io
  object: {}
  create:
  - {aggregationRule: {}}
  - {aggregationRule: {clusterRoleSelectors: [{matchLabels: {a: b}}]}}
  - {aggregationRule: {clusterRoleSelectors: [{matchLabels: {a: b}}]}, as: granter}
  - {aggregationRule: {clusterRoleSelectors: [{matchLabels: {a: b c}}]}}
  - {aggregationRule: {clusterRoleSelectors: [{matchExpressions: [{key: a, operator: Near}]}]}}

- resource: rolebindings.rbac.authorization.k8s.io
  object: &binding
    roleRef: {kind: ClusterRole, name: missing}
    subjects: [{kind: User, name: a}, {kind: User, name: b}, {kind: Group, name: c}, {kind: ServiceAccount, namespace: d, name: e}]
  create: &bindings
  - {subjects: null}
  - {roleRef: {kind: Role}}
  - {roleRef: {kind: Other}}
  - {roleRef: {apiGroup: example.com}}
  - {roleRef: {name: null}}
  - {roleRef: {name: a/b}}
  - {subjects: {kind: Robot}}
  - {subjects: {name: null}}
  - {subjects: {apiGroup: example.com}}
  - {subjects: {kind: ServiceAccount}}
  - {subjects: {kind: ServiceAccount, namespace: a, name: "system:serviceaccount:a:b"}}
  - {subjects: {kind: ServiceAccount, namespace: a, apiGroup: rbac.authorization.k8s.io}}
  - {as: granter, roleRef: {name: granter}}
  - {as: granter, roleRef: {name: cluster-admin}}
  - {as: granter, differs: We refuse with 403 and name the verb bind. A 404 reads as if the binding were missing.}
  update: &rebindings
  - {roleRef: {name: other}}
  - {subjects: {name: other}}
  - {subjects: {name: null}}
- resource: clusterrolebindings.rbac.authorization.k8s.io
  object: *binding
  create: *bindings
  update: *rebindings
