apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: plain, annotations: {storageclass.kubernetes.io/is-default-class: "false"}}
provisioner: example.com/disk
---
# Whether or not these two are made in the same second, the second one wins.
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: older, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}
provisioner: example.com/disk
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: newer, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}
provisioner: example.com/disk
---
apiVersion: v1
kind: Namespace
metadata:
  name: free
---
apiVersion: v1
kind: Namespace
metadata:
  name: defaults
---
apiVersion: v1
kind: Namespace
metadata:
  name: derived
---
apiVersion: v1
kind: Namespace
metadata:
  name: ratio
---
apiVersion: v1
kind: Namespace
metadata:
  name: whole
---
apiVersion: v1
kind: Namespace
metadata:
  name: tightened
---
apiVersion: v1
kind: Namespace
metadata:
  name: tolerant
  annotations:
    scheduler.alpha.kubernetes.io/defaultTolerations: '[{"key": "team", "operator": "Equal", "value": "a"}, {"key": "gpu", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 60}]'
---
apiVersion: v1
kind: Namespace
metadata:
  name: whitelisted
  annotations:
    scheduler.alpha.kubernetes.io/defaultTolerations: '[{"key": "team", "value": "a", "effect": "NoSchedule"}]'
    scheduler.alpha.kubernetes.io/tolerationsWhitelist: '[{"key": "team", "operator": "Exists"}, {"key": "gpu", "value": "a"},
      {"operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300},
      {"key": "node.kubernetes.io/memory-pressure", "operator": "Exists"}]'
---
apiVersion: v1
kind: Namespace
metadata:
  name: overridden
  annotations:
    scheduler.alpha.kubernetes.io/defaultTolerations: ''
    scheduler.alpha.kubernetes.io/tolerationsWhitelist: '[]'
---
apiVersion: v1
kind: Namespace
metadata:
  name: malformed
  annotations:
    scheduler.alpha.kubernetes.io/defaultTolerations: 'team=a'
---
apiVersion: v1
kind: LimitRange
metadata: {name: limits, namespace: derived}
spec:
  limits:
  - {type: Container, min: {cpu: 100m, memory: 64Mi}, max: {cpu: 1}}
---
apiVersion: v1
kind: LimitRange
metadata: {name: limits, namespace: ratio}
spec:
  limits:
  - {type: Container, maxLimitRequestRatio: {cpu: 2500m}, default: {cpu: 500m}, defaultRequest: {cpu: 250m}}
---
apiVersion: v1
kind: LimitRange
metadata: {name: claims, namespace: whole}
spec:
  limits:
  - {type: PersistentVolumeClaim, min: {storage: 1Gi}, max: {storage: 10Gi}}
---
apiVersion: v1
kind: LimitRange
metadata: {name: pods, namespace: whole}
spec:
  limits:
  - {type: Pod, min: {cpu: 250m}, max: {cpu: 2, memory: 2Gi}, maxLimitRequestRatio: {memory: 4}}
---
apiVersion: v1
kind: LimitRange
metadata: {name: limits, namespace: defaults}
spec:
  limits:
  - {type: Container, default: {cpu: 1, memory: 1Gi}, defaultRequest: {cpu: 100m, ephemeral-storage: 1Gi}, max: {memory: 1Gi}}
