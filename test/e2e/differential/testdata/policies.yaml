# The rules match nothing that is served.
- resource: validatingadmissionpolicies.admissionregistration.k8s.io
  object:
    spec:
      matchConstraints: &match {resourceRules: [{operations: [CREATE], apiGroups: [unserved.example.com], apiVersions: [v1], resources: [a]}]}
      validations: [{expression: "true"}]
  create: &policies
  - {spec: {failurePolicy: Maybe}}
  - {spec: {matchConstraints: null}}
  - {spec: {matchConstraints: {resourceRules: null}}}
  - {spec: {matchConstraints: {matchPolicy: Near}}}
  - {spec: {matchConstraints: {objectSelector: {matchLabels: {a: b c}}}}}
  - {spec: {matchConstraints: {resourceRules: {operations: [DELETE]}}}}
  - {spec: {matchConstraints: {resourceRules: {operations: ["*"]}}}}
  - {spec: {matchConstraints: {resourceRules: {resources: ["*/*", a]}}}}
  - {spec: {matchConstraints: {resourceRules: {resourceNames: [a, a]}}}}
  - {spec: {matchConstraints: {resourceRules: {resourceNames: [a/b]}}}}
  - {spec: {matchConstraints: {excludeResourceRules: [{operations: [DELETE], apiGroups: [a], apiVersions: [v1], resources: [a]}]}}}
  - {spec: {matchConstraints: {excludeResourceRules: [{}]}}}
  - {spec: {matchConditions: [{name: a, expression: "("}]}}
  - {spec: {matchConditions: [{name: a, expression: "params.a == 1"}]}}
  - {spec: {matchConditions: [{name: a, expression: "params.a == 1"}], paramKind: {apiVersion: v1, kind: ConfigMap}}}
  - {spec: {matchConditions: [{name: a, expression: "variables.a == 1"}], variables: [{name: a, expression: "1"}]}}
  - {spec: {variables: [{name: a, expression: "variables.b"}, {name: b, expression: "1"}]}}
  - {spec: {variables: [{name: a, expression: "1"}, {name: a, expression: "1"}]}, differs: One of the two would be ignored.}
  - {spec: {variables: [{name: a-b, expression: "1"}]}}
  - {spec: {variables: [{name: namespace, expression: "1"}]}}
  - {spec: {variables: [{name: a, expression: " "}]}}
  - {spec: {paramKind: {}}}
  - {spec: {paramKind: {apiVersion: a/b/c, kind: A}}}
  - {spec: {paramKind: {apiVersion: A_/v1, kind: A}}}
  - {spec: {paramKind: {apiVersion: a/V1, kind: A}}}
  - {spec: {paramKind: {apiVersion: v1, kind: A b}}}
  - {as: author}
  - {as: author, spec: {paramKind: {apiVersion: v1, kind: ConfigMap}}}
  - {as: author-who-reads-one, spec: {paramKind: {apiVersion: v1, kind: ConfigMap}}}
  - {as: author-who-reads-all, spec: {paramKind: {apiVersion: v1, kind: ConfigMap}}}
  - {as: author-who-reads-all, spec: {paramKind: {apiVersion: v1, kind: LimitRange}}}
  - {as: author-who-reads-all, spec: {paramKind: {apiVersion: v1, kind: Unknown}}}
  - {as: author-who-reads-all, spec: {paramKind: {apiVersion: vestibule.dev/v1alpha1, kind: PodPreset}}}
  update: *policies
- resource: validatingadmissionpolicies.admissionregistration.k8s.io
  object: {spec: {matchConstraints: *match, validations: [{expression: "true"}], paramKind: {apiVersion: v1, kind: ConfigMap}}}
  create:
  - {spec: {validations: null}}
  - {spec: {validations: {expression: "1"}}}
  - {spec: {validations: {expression: "true &&\ntrue"}}}
  - {spec: {validations: {message: " "}}}
  - {spec: {validations: {message: "a\nb"}}}
  - {spec: {validations: {message: "a\n"}}}
  - {spec: {validations: {messageExpression: " "}}}
  - {spec: {validations: {messageExpression: "1"}}}
  - {spec: {validations: {messageExpression: "authorizer.path('/').check('get').reason()"}}}
  - {spec: {validations: {reason: Forbidden}}}
  - {spec: {validations: {reason: Unauthorized}}}
  - {spec: {validations: {reason: Teapot}}}
  - {spec: {validations: null, auditAnnotations: [{key: a, valueExpression: "'a'"}]}}
  - {spec: {auditAnnotations: [{key: a, valueExpression: "1"}]}}
  - {spec: {auditAnnotations: [{key: a/b, valueExpression: "'a'"}]}}
  - {spec: {auditAnnotations: [{key: a, valueExpression: "'<5119 bytes>'"}]}}
  - {spec: {auditAnnotations: [{key: a, valueExpression: "'a'"}, {key: a, valueExpression: "'a'"}]}}
  - {status: {observedGeneration: 1}}
  update:
  - {as: author, metadata: {labels: {a: b}}}
  - {as: author, spec: {validations: {messageExpression: "string(params.data.a)"}}, differs: The edit would show the parameters to a user who may not read them.}
  - {as: author, spec: {paramKind: null}}
  - {as: author, spec: {paramKind: {kind: LimitRange}}}
  - {status: {observedGeneration: 1}}
  status:
  - {status: {observedGeneration: 1, typeChecking: {expressionWarnings: [{fieldRef: spec, warning: a}]}}, spec: {failurePolicy: Ignore}}
  - {status: {typeChecking: {expressionWarnings: [{fieldRef: spec}]}}}
  - {status: {conditions: [{type: A}]}}
- resource: mutatingadmissionpolicies.admissionregistration.k8s.io
  object:
    spec:
      matchConstraints: *match
      reinvocationPolicy: Never
      mutations: &mutations [{patchType: JSONPatch, jsonPatch: {expression: "[JSONPatch{op: 'remove', path: '/a'}]"}}]
  create: *policies
  update: *policies
- resource: mutatingadmissionpolicies.admissionregistration.k8s.io
  object: {spec: {matchConstraints: *match, reinvocationPolicy: Never, mutations: *mutations, paramKind: {apiVersion: v1, kind: ConfigMap}}}
  create:
  - {spec: {reinvocationPolicy: null}}
  - {spec: {reinvocationPolicy: Always}}
  - {spec: {mutations: null}}
  - {spec: {mutations: {patchType: Other}}}
  - {spec: {mutations: {jsonPatch: null}}}
  - {spec: {mutations: {jsonPatch: {expression: "1"}}}}
  - {spec: {mutations: {applyConfiguration: {expression: "Object{}"}}}}
  - {spec: {mutations: [{patchType: ApplyConfiguration, applyConfiguration: {expression: "Object{}"}}]}}
  - {spec: {variables: [{name: a, expression: "Object{}"}]}}
  - {spec: {variables: [{name: a, expression: "jsonpatch.escapeKey('a')"}]}}

- resource: validatingadmissionpolicybindings.admissionregistration.k8s.io
  with:
    validatingadmissionpolicies.admissionregistration.k8s.io:
    - {metadata: {name: maps}, spec: {matchConstraints: *match, validations: [{expression: "true"}], paramKind: {apiVersion: v1, kind: ConfigMap}}}
  object: {spec: {policyName: maps, validationActions: [Deny], paramRef: &one {namespace: compared, name: one, parameterNotFoundAction: Deny}}}
  create: &bindings
  - {spec: {policyName: null}}
  - {spec: {policyName: A}}
  - {spec: {paramRef: {name: null}}}
  - {spec: {paramRef: {name: a/b}}}
  - {spec: {paramRef: {selector: {}}}}
  - {spec: {paramRef: {name: null, selector: {matchLabels: {a: b c}}}}}
  - {spec: {paramRef: {parameterNotFoundAction: null}}}
  - {spec: {paramRef: {parameterNotFoundAction: Maybe}}}
  - {spec: {matchResources: {}}}
  - {spec: {matchResources: *match}}
  - {spec: {matchResources: {resourceRules: [{operations: [DELETE], apiGroups: [a], apiVersions: [v1], resources: [a]}]}}}
  - {spec: {matchResources: {resourceRules: [{}]}}}
  - {as: author, spec: {matchResources: {}}}
  - {as: author, spec: {paramRef: null}}
  - {as: author, spec: {paramRef: {namespace: other}}}
  - {as: author-who-reads-one}
  - {as: author-who-reads-one, spec: {paramRef: {name: two}}}
  - {as: author-who-reads-one, spec: {paramRef: {name: null, selector: {}}}}
  - {as: author-who-reads-all, spec: {paramRef: {name: null, selector: {}}}}
  - {as: author-who-lists, spec: {paramRef: {name: null, selector: {}}}}
  - {as: author-who-lists, spec: {paramRef: {name: two}}}
  - {as: author-who-reads-all, spec: {paramRef: {namespace: null}}}
  - {as: author-who-reads-all, spec: {policyName: missing}}
  update: *bindings
- resource: validatingadmissionpolicybindings.admissionregistration.k8s.io
  object: {spec: {policyName: missing, validationActions: [Deny]}}
  create:
  - {spec: {validationActions: null}}
  - {spec: {validationActions: [deny]}}
  - {spec: {validationActions: [Deny, Deny]}}
  - {spec: {validationActions: [Deny, Warn]}}
  - {spec: {validationActions: [Audit, Warn]}}
- resource: validatingadmissionpolicybindings.admissionregistration.k8s.io
  object: {spec: {policyName: missing, validationActions: [Deny], paramRef: {selector: {matchLabels: {a: b}}, parameterNotFoundAction: Deny}}}
  differs:
    table of one: &selector We print a selector as kubectl takes it, and not as a Go value.
    table of a list: *selector
- resource: mutatingadmissionpolicybindings.admissionregistration.k8s.io
  with:
    mutatingadmissionpolicies.admissionregistration.k8s.io:
    - {metadata: {name: maps}, spec: {matchConstraints: *match, reinvocationPolicy: Never, mutations: *mutations, paramKind: {apiVersion: v1, kind: ConfigMap}}}
  object: {spec: {policyName: maps, paramRef: *one}}
  create: *bindings
  update: *bindings
- resource: mutatingadmissionpolicybindings.admissionregistration.k8s.io
  object: {spec: {policyName: missing, paramRef: {name: a, parameterNotFoundAction: Deny}}}
