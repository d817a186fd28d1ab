# Set spec.caBundle to the authority that signed the Secret sample-apiserver-tls.
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata:
  name: v1.sample.vestibule.dev
spec:
  group: sample.vestibule.dev
  version: v1
  groupPriorityMinimum: 1000
  versionPriority: 20
  service: {namespace: vestibule-system, name: sample-apiserver, port: 443}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata:
  name: v1beta1.sample.vestibule.dev
spec:
  group: sample.vestibule.dev
  version: v1beta1
  groupPriorityMinimum: 1000
  versionPriority: 10
  service: {namespace: vestibule-system, name: sample-apiserver, port: 443}
