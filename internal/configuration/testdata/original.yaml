# As Kubernetes 1.9 exports it.
apiVersion: v1
items:
- apiVersion: admissionregistration.k8s.io/v1alpha1
  initializers:
  - name: sidecar.example.com
    rules:
    - apiGroups:
      - '*'
      apiVersions:
      - v1beta1
      resources:
      - workloads
  kind: InitializerConfiguration
  metadata:
    creationTimestamp: 2018-05-22T10:00:00Z
    generation: 1
    name: sidecar
    namespace: ""
    resourceVersion: "412"
    selfLink: /apis/admissionregistration.k8s.io/v1alpha1/initializerconfigurations/sidecar
    uid: 6f1c7f0e-5da7-11e8-9c2d-fa7ae01bbebc
kind: List
metadata:
  resourceVersion: ""
  selfLink: ""
