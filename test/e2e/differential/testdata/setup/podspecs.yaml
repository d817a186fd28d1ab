# Changes to a pod spec that has one container.
- {}
- {dnsPolicy: Default, schedulerName: a, terminationGracePeriodSeconds: 0, securityContext: {runAsUser: 1}}
- {serviceAccount: a}
- {serviceAccountName: a}
- {serviceAccountName: a, serviceAccount: b}
- {hostNetwork: true, containers: {ports: [{containerPort: 80}]}}
- {initContainers: [{name: b, image: "a:1"}, {name: c, image: "a:latest", restartPolicy: Always, startupProbe: {httpGet: {port: 1}}}]}
- containers: {terminationMessagePath: /a, terminationMessagePolicy: FallbackToLogsOnError, imagePullPolicy: Never}
- containers:
    livenessProbe: {httpGet: {port: 1}}
    readinessProbe: {grpc: {port: 1}, periodSeconds: 2, timeoutSeconds: 2, successThreshold: 2, failureThreshold: 2}
    startupProbe: {exec: {command: [a]}}
    lifecycle: {postStart: {httpGet: {port: 1}}, preStop: {httpGet: {port: 1, path: /a, scheme: HTTPS}}}
    env: [{name: A, valueFrom: {fieldRef: {fieldPath: metadata.name}}}, {name: B, valueFrom: {resourceFieldRef: {resource: limits.cpu}}}]
- containers: {resources: {limits: {cpu: "0.0015", example.com/gpu: 1, hugepages-2Mi: 2Mi}, requests: {cpu: "0.0001"}}}
- {resources: {limits: {cpu: "1.0005"}, requests: {cpu: "0.0001"}}, overhead: {cpu: "0.0001"}}
- volumes:
  - {name: a}
  - {name: b, secret: {secretName: a}}
  - {name: c, configMap: {name: a}}
  - {name: d, configMap: {name: a, defaultMode: 0}}
  - {name: e, downwardAPI: {items: [{path: a, fieldRef: {fieldPath: metadata.name}}]}}
  - {name: f, projected: {sources: [{serviceAccountToken: {path: a}}, {downwardAPI: {items: [{path: b, fieldRef: {fieldPath: metadata.name}}]}}]}}
  - {name: g, hostPath: {path: /a}}
  - {name: h, ephemeral: {volumeClaimTemplate: {spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: "1.0001"}}}}}}
  - {name: i, image: {reference: a}}
  - {name: j, image: {reference: "a:1"}}
  - {name: k, rbd: {monitors: [a], image: a}}
- containers: {resources: {limits: {memroy: 1}}}
- containers: {resources: {requests: {Memory: 1}}}
- containers: {resources: {requests: {requests.cpu: 1}}}
- containers: {resources: {limits: {requests.example.com/gpu: 1}}}
- containers: {resources: {limits: {cpu: 1}, requests: {cpu: 2}}}
- {resources: {limits: {memroy: 1}}}
- {containers: []}
