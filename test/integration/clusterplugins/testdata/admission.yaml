apiVersion: apiserver.config.k8s.io/v1
kind: AdmissionConfiguration
plugins:
- name: Workloads
  configuration:
    shapes:
    - {group: example.com, resource: jobs, podTemplate: spec.template, replicas: spec.replicas}
