# Every field of vestibule.dev/v1alpha1. Files like this one must always load.
apiVersion: vestibule.dev/v1alpha1
kind: InitializerConfiguration
metadata:
  name: images
initializers:
- name: scan.example.com
  rules:
  - apiGroups: [sample.vestibule.dev]
    apiVersions: ["*"]
    resources: [workloads]
    scope: Namespaced
  namespaceSelector:
    matchExpressions:
    - {key: trusted, operator: DoesNotExist}
  objectSelector:
    matchLabels: {app: web}
  matchConditions:
  - name: not-a-node
    expression: '!("system:nodes" in request.userInfo.groups)'
  timeoutSeconds: 120
  failurePolicy: Ignore
  subjects:
  - {kind: ServiceAccount, namespace: security, name: scanner}
