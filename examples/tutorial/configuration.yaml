apiVersion: vestibule.dev/v1alpha1
kind: InitializerConfiguration
metadata: {name: databases}
initializers:
- name: provision.example.com
  rules:
  - {apiGroups: [example.com], apiVersions: ["*"], resources: [databases]}
