apiVersion: settings.k8s.io/v1alpha1
kind: PodPreset
metadata: {name: web}
spec:
  selector: {matchLabels: {role: web}}
  env: [{name: PORT, value: "80"}]
  envFrom: [{configMapRef: {name: web}}]
  volumeMounts: [{name: cache, mountPath: /cache}]
  volumes: [{name: cache, emptyDir: {}}]
---
apiVersion: settings.k8s.io/v1alpha1
kind: PodPreset
metadata: {name: clash}
spec:
  selector: {matchLabels: {tier: clash}}
  env: [{name: PORT, value: "81"}]
---
apiVersion: settings.k8s.io/v1alpha1
kind: PodPreset
metadata: {name: db}
spec:
  selector: {matchExpressions: [{key: tier, operator: In, values: [db]}]}
  env: [{name: DB, value: "80"}, {name: PORT, value: "80"}]
  volumeMounts: [{name: keys, mountPath: /keys}]
  volumes: [{name: keys, secret: {secretName: s}}]
