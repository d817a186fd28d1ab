- resource: storageclasses.storage.k8s.io
  object: {provisioner: example.com/Disk, parameters: {a: b}}
  create:
  - {provisioner: null}
  - {provisioner: a b}
  - {reclaimPolicy: Recycle}
  - {volumeBindingMode: Later}
  - {parameters: {"": a}}
  - {parameters: {a: <262143 bytes>}}
  - {parameters: {a: <262144 bytes>}}
  - {allowedTopologies: [{}]}
  - {allowedTopologies: [{matchLabelExpressions: [{key: a, values: [b]}]}, {matchLabelExpressions: [{key: a, values: [c]}]}]}
  - {allowedTopologies: [{matchLabelExpressions: [{key: a, values: [b, c]}]}, {matchLabelExpressions: [{key: a, values: [c, b]}]}]}
  - {allowedTopologies: [{matchLabelExpressions: [{key: a b, values: [b]}]}]}
  - {allowedTopologies: [{matchLabelExpressions: [{key: a, values: []}]}]}
  - {allowedTopologies: [{matchLabelExpressions: [{key: a, values: [b, b]}]}]}
  - {allowedTopologies: [{matchLabelExpressions: [{key: a, values: [b]}, {key: a, values: [c]}]}]}
  update:
  - {provisioner: example.com/other}
  - {parameters: {a: c}}
  - {reclaimPolicy: Retain}
  - {volumeBindingMode: WaitForFirstConsumer}
  - {allowVolumeExpansion: true, mountOptions: [a]}
- resource: storageclasses.storage.k8s.io
  object:
    metadata: {annotations: {storageclass.kubernetes.io/is-default-class: "true"}}
    provisioner: a
    reclaimPolicy: Retain
    allowVolumeExpansion: true
- resource: storageclasses.storage.k8s.io
  object: {metadata: {annotations: {storageclass.beta.kubernetes.io/is-default-class: "true"}}, provisioner: a}
