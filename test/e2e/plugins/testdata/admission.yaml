apiVersion: apiserver.config.k8s.io/v1
kind: AdmissionConfiguration
plugins:
- name: DefaultStorageClass
  configuration: {multipleDefaults: Newest}
