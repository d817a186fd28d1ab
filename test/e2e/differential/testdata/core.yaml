- resource: namespaces
  object: {}
  # Only the standalone server has a controller that finishes a namespace.
  ignore: [status.conditions]
  create:
  - {metadata: {labels: {kubernetes.io/metadata.name: other}}}
  - {spec: {finalizers: [example.com/a]}}
  - {spec: {finalizers: [unqualified]}}
  - {spec: {finalizers: [a b]}}
  - {status: {phase: Terminating}}
  update:
  - {spec: {finalizers: []}}
  - {status: {phase: Terminating}}
  - {metadata: {labels: {kubernetes.io/metadata.name: null}}}
  status:
  - {status: {phase: Terminating}}
  - {spec: {finalizers: []}}
  selectors: [status.phase=Active, status.phase=Terminating, name=a]
  differs:
    discovery finalize: We serve GET and PATCH there too.
    label through status: &statusOnly The right to write a status is no right to change the labels that policies select by.

- resource: configmaps
  object: {data: {a: b}, binaryData: {c: ZA==}}
  create:
  - {data: {a b: c}}
  - {data: {..: c}}
  - {data: {c: d}}
  - {binaryData: {a/b: ZA==}}
  - {data: {a: <1048575 bytes>}}
  - {data: {a: <1048576 bytes>}}
  update:
  - {data: {a: c}}
  - {data: {a b: c}}
  - {immutable: true, data: {a: c}}
- resource: configmaps
  object: {immutable: true, data: {a: b}}
  update:
  - {data: {a: c}}
  - {binaryData: {c: ZA==}}
  - {immutable: false}
  - {immutable: null}

- resource: events
  object:
    involvedObject: {apiVersion: v1, kind: ConfigMap, namespace: compared, name: a, uid: u, resourceVersion: "1", fieldPath: data}
    type: Normal
    reason: Seen
    message: " It was seen.\n"
    source: {component: eye, host: left}
    firstTimestamp: "2020-01-01T00:00:00Z"
    count: 2
  create:
  - {involvedObject: {namespace: other}}
  - {involvedObject: {namespace: null}}
  - {type: Odd, reason: null, message: <2000 bytes>}
  - {eventTime: "2020-01-01T00:00:00.000000Z"}
  update:
  - {count: 3, reason: Other}
  - {involvedObject: {namespace: other}}
  selectors:
  - involvedObject.apiVersion=v1,involvedObject.kind=ConfigMap,involvedObject.namespace=compared,involvedObject.name=a
  - involvedObject.uid=u,involvedObject.resourceVersion=1,involvedObject.fieldPath=data
  - reason=Seen,type=Normal,source=eye
  - type=Warning
  - message=a
- resource: events
  object:
    involvedObject: {kind: ConfigMap, namespace: compared}
    eventTime: "2020-01-01T00:00:00.000000Z"
    series: {count: 4, lastObservedTime: "2020-01-02T00:00:00.000000Z"}
    reportingComponent: example.com/eye
    reportingInstance: left
    action: Look
    reason: Seen
  create:
  - {involvedObject: {namespace: other}}
  - {involvedObject: {namespace: null}}
  - {reportingComponent: a b}
  - {reportingInstance: <129 bytes>}
  - {action: <129 bytes>}
  - {reason: <129 bytes>}
  - {reason: null}
  - {message: <1024 bytes>}
  - {message: <1025 bytes>}
  selectors: [source=example.com/eye, reportingComponent=example.com/eye]
- resource: events
  object: {involvedObject: {namespace: compared}}

- resource: resourcequotas
  object: {spec: {hard: {configmaps: 5, limits.cpu: 2, requests.cpu: 1}}}
  settled: {hard: {configmaps: 5, limits.cpu: 2, requests.cpu: 1}, used: {configmaps: 0, limits.cpu: 0, requests.cpu: 0}}
  create:
  - {spec: null}
  - {status: {used: {pods: 1}}}
  - {spec: {hard: {request.cpu: 1}}}
  - {spec: {hard: {Memory: 1}}}
  - {spec: {hard: {storage: 1}}}
  - {spec: {hard: {workloads: 1}}}
  - {spec: {hard: {limits.hugepages-2Mi: 1}}}
  - {spec: {hard: {a b/c: 1}}}
  - {spec: {hard: {cpu: -1}}}
  - {spec: {hard: {cpu: "0.0001"}}}
  - {spec: {hard: {pods: 500m}}}
  - {spec: {hard: {count/configmaps: 500m}}}
  - {spec: {hard: {example.com/a: 500m}}}
  - {spec: {hard: {requests.example.com/gpu: 500m, gold.kubernetes.io/a: 500m}}}
  - {spec: {hard: {requests.cpu: 3}}}
  - {spec: {hard: {memory: 2, limits.memory: 1}}}
  - {spec: {hard: {requests.ephemeral-storage: 2, limits.ephemeral-storage: 1}}}
  - spec:
      hard: {cpu: 1, memory: 1, ephemeral-storage: 1, requests.memory: 1, requests.storage: 1, requests.ephemeral-storage: 1, limits.memory: 1,
        limits.ephemeral-storage: 1, hugepages-2Mi: 1, requests.hugepages-2Mi: 1, pods: 1, services: 1, services.nodeports: 1, services.loadbalancers: 1,
        secrets: 1, resourcequotas: 1, replicationcontrollers: 1, persistentvolumeclaims: 1, count/configmaps: 1,
        gold.storageclass.storage.k8s.io/requests.storage: 1, workloads.sample.vestibule.dev/requests.millicpu: 1}
  - {spec: {hard: {count/workloads: 1}}, differs: We warn of a key that limits nothing.}
  - {spec: {scopes: [Terminating]}}
  - {spec: {scopes: [Terminating], hard: {configmaps: null, pods: 1, count/configmaps: 1}}}
  - {spec: {scopes: [Terminating], hard: {configmaps: null, requests.ephemeral-storage: 1}}}
  - {spec: {scopes: [Terminating], hard: {configmaps: null, hugepages-2Mi: 1}}}
  - {spec: {scopes: [BestEffort], hard: {configmaps: null}}}
  - {spec: {scopes: [VolumeAttributesClass], hard: {configmaps: null}}}
  - {spec: {scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: Exists}]}}}
  update:
  - {spec: {hard: {pods: 1}}}
  - {spec: {hard: {request.cpu: 1}}}
  - {spec: {scopes: [Terminating], hard: {configmaps: null}}}
  - {status: {used: {pods: 1}}}
  status:
  - {status: {used: {pods: 1}}, spec: {hard: {pods: 1}}}
  - {status: {used: {pods: -1}}}
  - {status: {used: {configmaps: 500m}}}
  - {status: {hard: {request.cpu: 1}}}
  differs:
    label through status: *statusOnly
- resource: resourcequotas
  object: {spec: {hard: {pods: 1}, scopes: [NotTerminating, BestEffort], scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: Exists}]}}}
  settled: {hard: {pods: 1}, used: {pods: 0}}
  create:
  - {spec: {scopes: [Unknown]}}
  - {spec: {scopes: [BestEffort, NotBestEffort]}}
  - {spec: {scopes: [Terminating, NotTerminating]}}
  - {spec: {scopes: [VolumeAttributesClass], scopeSelector: null, hard: {pods: null, requests.storage: 1, persistentvolumeclaims: 1}}}
  - {spec: {scopeSelector: {matchExpressions: {scopeName: Unknown}}}}
  - {spec: {scopeSelector: {matchExpressions: {scopeName: BestEffort, operator: DoesNotExist}}}}
  - {spec: {scopeSelector: {matchExpressions: {scopeName: NotTerminating, operator: In, values: [a]}}}}
  - {spec: {scopeSelector: {matchExpressions: {scopeName: CrossNamespacePodAffinity, operator: NotIn, values: [a]}}}}
  - {spec: {scopeSelector: {matchExpressions: {operator: DoesNotExist}}}}
  - {spec: {scopeSelector: {matchExpressions: {operator: In, values: [a]}}}}
  - {spec: {scopeSelector: {matchExpressions: {operator: In}}}}
  - {spec: {scopeSelector: {matchExpressions: {values: [a]}}}}
  - {spec: {scopeSelector: {matchExpressions: {operator: Near}}}}
  - {spec: {scopeSelector: {matchExpressions: [{scopeName: BestEffort, operator: Exists}, {scopeName: NotBestEffort, operator: Exists}]}}}
  update:
  - {spec: {scopes: [BestEffort, NotTerminating, BestEffort]}}
  - {spec: {scopes: [BestEffort]}}
  - {spec: {scopeSelector: null}}
  differs:
    label through status: *statusOnly

- resource: limitranges
  object: {spec: {limits: [{type: Container}]}}
  create:
  - {spec: null}
  - {spec: {limits: {max: {cpu: 2}, min: {cpu: 1, memory: 1}}}}
  - {spec: {limits: {default: {cpu: "0.0001"}, maxLimitRequestRatio: {cpu: "1.0001"}}}}
  - {spec: {limits: {max: {ephemeral-storage: 1, hugepages-2Mi: 2Mi, example.com/gpu: 1, kubernetes.io/a: 1}}}}
  - {spec: {limits: {max: {memroy: 1}}}}
  - {spec: {limits: {min: {Memory: 1}}}}
  - {spec: {limits: {default: {storage: 1}}}}
  - {spec: {limits: {defaultRequest: {requests.cpu: 1}}}}
  - {spec: {limits: {max: {requests.example.com/gpu: 1}}}}
  - {spec: {limits: {maxLimitRequestRatio: {memroy: 1}}}}
  - {spec: {limits: {maxLimitRequestRatio: {cpu: 500m}}}}
  - {spec: {limits: {maxLimitRequestRatio: {cpu: 2}, min: {cpu: 100m}, max: {cpu: 200m}}}}
  - {spec: {limits: {maxLimitRequestRatio: {cpu: 3}, min: {cpu: 100m}, max: {cpu: 200m}}}}
  - {spec: {limits: {maxLimitRequestRatio: {cpu: 3}, min: {cpu: 0}, max: {cpu: 1}}}}
  - {spec: {limits: {default: {example.com/gpu: 2}, defaultRequest: {example.com/gpu: 1}}}}
  - {spec: {limits: {default: {hugepages-2Mi: 4Mi}, defaultRequest: {hugepages-2Mi: 2Mi}}}}
  - {spec: {limits: {default: {cpu: 1}, defaultRequest: {cpu: 2}}}}
  - {spec: {limits: {default: {cpu: 3}, defaultRequest: {cpu: 1}, max: {cpu: 2}}}}
  - {spec: {limits: {defaultRequest: {cpu: 1}, min: {cpu: 2}}}}
  - {spec: {limits: {max: {cpu: -1}}}, differs: No container could meet a negative limit.}
  - {spec: {limits: {type: null}}}
  - {spec: {limits: {type: container}}}
  - {spec: {limits: {type: example.com/Image, max: {storage: 1, pods: 1}}}}
  - {spec: {limits: {type: example.com/Image, max: {size: 1}}}}
  - {spec: {limits: {type: Pod, max: {cpu: 1}}}}
  - {spec: {limits: {type: Pod, max: {memroy: 1}}}}
  - {spec: {limits: {type: Pod, min: {cpu: 2}, max: {cpu: 1}}}}
  - {spec: {limits: {type: Pod, default: {cpu: 1}}}}
  - {spec: {limits: {type: PersistentVolumeClaim}}}
  - {spec: {limits: {type: PersistentVolumeClaim, min: {storage: 0}}}}
  - {spec: {limits: {type: PersistentVolumeClaim, max: {storage: 1, Storage: 1}}}}
  - {spec: {limits: [{type: Pod}, {type: Pod}]}}
  update:
  - {spec: {limits: {max: {cpu: 1}}}}
  - {spec: {limits: {max: {memroy: 1}}}}
