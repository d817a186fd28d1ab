apiVersion: apiserver.config.k8s.io/v1
kind: AdmissionConfiguration
plugins:
- name: Workloads
  configuration:
    shapes:
    - {group: example.com, resource: tasks, podSpec: spec.pod}
- name: PodTolerationRestriction
  configuration:
    apiVersion: podtolerationrestriction.admission.k8s.io/v1alpha1
    kind: Configuration
    rejectConflicts: true
