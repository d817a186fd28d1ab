apiVersion: vestibule.dev/v1alpha1
kind: InitializerConfiguration
metadata:
  name: pin-digests
initializers:
- name: digests.example.com
  timeoutSeconds: 120
  rules:
  - apiGroups: [sample.vestibule.dev]
    apiVersions: ["*"]
    resources: [workloads]
