- resource: customresourcedefinitions.apiextensions.k8s.io
  object:
    metadata: {name: widgets.example.com}
    spec:
      group: example.com
      scope: Namespaced
      names: {plural: widgets, kind: Widget}
      versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
  # Controllers write these, each in its own time.
  ignore: [status, metadata.finalizers]
  create:
  - {spec: {scope: Other}}
  - {spec: {versions: {storage: false}}}
  - {spec: {versions: {schema: null}}}
  update:
  - {spec: {names: {shortNames: [w]}}}
  - {spec: {group: example.org}}
  differs:
    table of one: &columns Our release of the same library prints more columns.
    table of a list: *columns

- resource: podpresets.vestibule.dev
  object: {spec: {selector: {matchLabels: {a: b}}, env: [{name: A, value: b}]}}
  create:
  - {spec: {env: {name: null}}}
  - {spec: {volumes: [{name: a, emptyDir: {}}]}}

- resource: initializerconfigurations.vestibule.dev
  object:
    initializers:
    - name: a.example.com
      rules: [{apiGroups: [sample.vestibule.dev], apiVersions: [v1], resources: [workloads]}]
      objectSelector: {matchLabels: {matches: nothing}}
      webhook: {url: "https://127.0.0.1/"} # Without one, we warn that nobody watches for the step.
  ignore: [status]
  create:
  - {initializers: {name: short}}
  - {initializers: {timeoutSeconds: 0}}
  - {initializers: {failurePolicy: Maybe}}
