# A Workload is revealed by an answer. A Widget's last step is an Ignore step, so a skip can reveal it.
apiVersion: vestibule.dev/v1alpha1
kind: InitializerConfiguration
metadata:
  name: chaos
initializers:
- name: first.example.com
  timeoutSeconds: 2
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: default}}
  rules:
  - {apiGroups: [sample.vestibule.dev], apiVersions: ["*"], resources: [workloads]}
  - {apiGroups: [example.com], apiVersions: ["*"], resources: [widgets]}
- name: optional.example.com
  timeoutSeconds: 1
  failurePolicy: Ignore
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: default}}
  rules:
  - {apiGroups: [sample.vestibule.dev], apiVersions: ["*"], resources: [workloads]}
  - {apiGroups: [example.com], apiVersions: ["*"], resources: [widgets]}
- name: last.example.com
  timeoutSeconds: 2
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: default}}
  rules:
  - {apiGroups: [sample.vestibule.dev], apiVersions: ["*"], resources: [workloads]}
