# The rule matches nothing that is served, so no webhook is called.
- resource: validatingwebhookconfigurations.admissionregistration.k8s.io
  object: &configuration
    webhooks:
    - name: a.example.com
      clientConfig: {url: "https://127.0.0.1/"}
      sideEffects: None
      admissionReviewVersions: [v1]
      rules: [{operations: [CREATE], apiGroups: [unserved.example.com], apiVersions: [v1], resources: [a]}]
  create: &changes
  - {webhooks: null}
  - {webhooks: {name: short}}
  - {webhooks: {clientConfig: {url: null}}}
  - {webhooks: {clientConfig: {url: "http://127.0.0.1/"}}}
  - {webhooks: {clientConfig: {url: "https://127.0.0.1/?a"}}}
  - {webhooks: {clientConfig: {service: {namespace: a, name: b}}}}
  - {webhooks: {clientConfig: {url: null, service: {namespace: a, name: b}}}}
  - {webhooks: {clientConfig: {url: null, service: {namespace: a, name: b, port: 0, path: c}}}}
  - {webhooks: {clientConfig: {caBundle: bm90IFBFTQ==}}, differs: Every call would fail with a bundle that holds no certificate.}
  - {webhooks: {sideEffects: null}}
  - {webhooks: {sideEffects: Some}}
  - {webhooks: {failurePolicy: Maybe}}
  - {webhooks: {matchPolicy: Near}}
  - {webhooks: {timeoutSeconds: 0}}
  - {webhooks: {timeoutSeconds: 30}}
  - {webhooks: {timeoutSeconds: 31}}
  - {webhooks: {admissionReviewVersions: null}}
  - {webhooks: {admissionReviewVersions: [v2]}}
  - {webhooks: {admissionReviewVersions: [v2, v1beta1]}}
  - {webhooks: {admissionReviewVersions: [v1, v1]}}
  - {webhooks: {admissionReviewVersions: [v1, V2]}}
  - {webhooks: {objectSelector: {matchLabels: {a: b c}}}}
  - {webhooks: {namespaceSelector: {matchExpressions: [{key: a, operator: Near}]}}}
  - {webhooks: {rules: {operations: null}}}
  - {webhooks: {rules: {operations: [create]}}}
  - {webhooks: {rules: {operations: ["*", CREATE]}}}
  - {webhooks: {rules: {apiGroups: ["*", a]}}}
  - {webhooks: {rules: {apiVersions: [""]}}}
  - {webhooks: {rules: {scope: Other}}}
  - {webhooks: {rules: {resources: null}}}
  - {webhooks: {rules: {resources: [""]}}}
  - {webhooks: {rules: {resources: ["*", a/b, "c/*", "*/d", a/b]}}}
  - {webhooks: {rules: {resources: ["*", a]}}}
  - {webhooks: {rules: {resources: [a, "*"]}}}
  - {webhooks: {rules: {resources: ["*/*", a]}}}
  - {webhooks: {rules: {resources: ["a/*", a]}}}
  - {webhooks: {rules: {resources: ["a/*", a/b]}}}
  - {webhooks: {rules: {resources: [a/b, "a/*"]}}}
  - {webhooks: {rules: {resources: ["*/b", a/b]}}}
  - {webhooks: {rules: {resources: [a/b/c]}}, differs: The rule could match nothing.}
  - {webhooks: {matchConditions: [{name: a, expression: "authorizer.path('/').check('get').allowed()"}]}}
  - {webhooks: {matchConditions: [{name: a, expression: "1"}]}}
  - {webhooks: {matchConditions: [{name: a, expression: "params.a"}]}}
  - {webhooks: {matchConditions: [{name: a b, expression: "true"}]}}
  - {webhooks: {matchConditions: [{name: a, expression: "true"}, {name: a, expression: "true"}]}}
  - webhooks:
    - &twice {name: a.example.com, clientConfig: {url: "https://127.0.0.1/"}, sideEffects: None, admissionReviewVersions: [v1]}
    - *twice
  update: *changes
- resource: mutatingwebhookconfigurations.admissionregistration.k8s.io
  object: *configuration
  create: *changes
  update:
  - {webhooks: {reinvocationPolicy: IfNeeded}}
  - {webhooks: {reinvocationPolicy: Always}}
