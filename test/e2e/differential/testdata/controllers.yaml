- resource: leases.coordination.k8s.io
  object: {spec: {holderIdentity: a, leaseDurationSeconds: 15, leaseTransitions: 0, acquireTime: "2020-01-01T00:00:00.000001Z", renewTime: "2020-01-02T00:00:00.000002Z"}}
  create: &leases
  - {spec: null}
  - {spec: {holderIdentity: ""}}
  - {spec: {leaseDurationSeconds: 0}}
  - {spec: {leaseTransitions: -1}}
  - {spec: {renewTime: "2020-01-01T00:00:00Z"}}
  - {spec: {strategy: OldestEmulationVersion, preferredHolder: b}}
  - {spec: {strategy: Unknown}}
  update: *leases
  selectors: [spec.holderIdentity=a]
- resource: leases.coordination.k8s.io
  object: {}

- resource: events.events.k8s.io
  object:
    eventTime: "2020-01-01T00:00:00.000000Z"
    regarding: {apiVersion: v1, kind: ConfigMap, namespace: compared, name: a, uid: u, resourceVersion: "1", fieldPath: data}
    related: {kind: Secret, name: b}
    reportingController: example.com/eye
    reportingInstance: left
    type: Normal
    action: Look
    reason: Seen
    note: It was seen.
  create: &events
  - {eventTime: null}
  - {eventTime: "2021-01-01T00:00:00.000000Z"}
  - {regarding: {namespace: other}}
  - {regarding: {namespace: null}}
  - {related: null}
  - {reportingController: null}
  - {reportingController: a b}
  - {reportingController: other}
  - {reportingInstance: <129 bytes>}
  - {reportingInstance: right}
  - {type: Warning}
  - {type: Odd}
  - {type: null}
  - {action: null}
  - {action: Other}
  - {reason: null}
  - {reason: Other}
  - {note: <1024 bytes>}
  - {note: <1025 bytes>}
  - {series: {count: 2, lastObservedTime: "2020-01-02T00:00:00.000000Z"}}
  - {series: {count: 1, lastObservedTime: "2020-01-02T00:00:00.000000Z"}}
  - {series: {count: 2}}
  - {deprecatedCount: 1}
  - {deprecatedSource: {host: a}}
  - {deprecatedFirstTimestamp: "2020-01-01T00:00:00Z"}
  - {deprecatedLastTimestamp: "2020-01-01T00:00:00Z"}
  update: *events
  selectors:
  - regarding.apiVersion=v1,regarding.kind=ConfigMap,regarding.namespace=compared,regarding.name=a
  - regarding.uid=u,regarding.resourceVersion=1,regarding.fieldPath=data
  - reason=Seen,type=Normal,reportingController=example.com/eye
  - regarding.name=b
  - regarding.other=a
  - involvedObject.name=a
  - reportingComponent=example.com/eye
  - source=example.com/eye
