# Every new Workload stays hidden until review.example.com has finished with it.
apiVersion: vestibule.dev/v1alpha1
kind: InitializerConfiguration
metadata:
  name: review
initializers:
- name: review.example.com
  rules:
  - apiGroups: [sample.vestibule.dev]
    apiVersions: ["*"]
    resources: [workloads]
