apiVersion: apiserver.config.k8s.io/v1
kind: AdmissionConfiguration
plugins:
- name: Workloads
  configuration:
    shapes:
    - {group: example.com, resource: runs, podSpec: spec, replicas: spec.replicas}
    - {group: apps, resource: deployments, podTemplate: spec.template, replicas: spec.replicas}
- name: PersistentVolumeLabel
  configuration:
    csi:
    - {driver: disk.example.com, zoneAttribute: zone}
