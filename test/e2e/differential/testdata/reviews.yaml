- resource: selfsubjectreviews.authentication.k8s.io
  object: {}
  create:
  - {as: author}
  - {as: author, metadata: {name: a}, status: {userInfo: {username: other}}}

- resource: subjectaccessreviews.authorization.k8s.io
  object: {spec: {user: author-who-reads-one, resourceAttributes: {verb: get, resource: configmaps, name: one}}}
  ignore: [status.reason]
  create:
  - {}
  - {spec: {user: null}}
  - {spec: {user: null, groups: ["system:masters"]}}
- resource: subjectaccessreviews.authorization.k8s.io
  object: {spec: {user: author-who-reads-one, resourceAttributes: {verb: get, resource: configmaps, name: one}}}
  ignore: [status.reason]
  create: &access
  - {metadata: {name: a}}
  - {spec: {resourceAttributes: {name: two}}, status: {allowed: true}}
  - {spec: {resourceAttributes: null}}
  - {spec: {nonResourceAttributes: {verb: get, path: /metrics}}}
  - {spec: {nonResourceAttributes: {verb: get, path: /metrics}, resourceAttributes: null}}
  - {spec: {resourceAttributes: {labelSelector: {rawSelector: a=b}, fieldSelector: {requirements: [{key: a, operator: In, values: [b]}]}}}}
  - {spec: {resourceAttributes: {labelSelector: {}}}}
  - {spec: {resourceAttributes: {labelSelector: {requirements: [{key: a, operator: In}]}}}}
  - {spec: {resourceAttributes: {fieldSelector: {requirements: [{key: a, operator: In}]}}}}
  - {spec: {resourceAttributes: {fieldSelector: {rawSelector: a=b, requirements: [{key: a, operator: Exists}]}}}}
- resource: selfsubjectaccessreviews.authorization.k8s.io
  object: {spec: {resourceAttributes: {verb: get, resource: configmaps, name: one}}}
  ignore: [status.reason]
  create: *access
- resource: selfsubjectaccessreviews.authorization.k8s.io
  object: {spec: {resourceAttributes: {verb: get, resource: configmaps, name: one}}}
  ignore: [status.reason]
  create: [{as: author}, {as: author-who-reads-one}]

- resource: selfsubjectrulesreviews.authorization.k8s.io
  object: {spec: {namespace: compared}}
  # The servers have different default roles.
  ignore: [status.resourceRules, status.nonResourceRules]
  create:
  - {as: author}
  - {spec: {namespace: null}}
  - {metadata: {name: a}}
