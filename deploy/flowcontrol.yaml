# A held request takes no seat in the server, but it keeps one in the host that proxies it.
# Without these, a few hundred held creates use up the seats of their initializers and of everyone else.
#
# Creates are exempt in the host. The server, which reads these objects too, queues them at the level
# of updates until they are stored, and then bounds them by --max-held-creates.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: vestibule-creates
spec:
  matchingPrecedence: 700
  priorityLevelConfiguration: {name: exempt}
  distinguisherMethod: {type: ByUser}
  rules:
  - subjects:
    - {kind: Group, group: {name: "system:authenticated"}}
    resourceRules:
    - {verbs: [create], apiGroups: [sample.vestibule.dev], resources: [workloads], namespaces: ["*"]}
---
# The server asks the host who may do what while other requests hold their seats, so it needs its own.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: vestibule-server
spec:
  matchingPrecedence: 1000
  priorityLevelConfiguration: {name: vestibule-server}
  distinguisherMethod: {type: ByUser}
  rules:
  - subjects:
    - {kind: ServiceAccount, serviceAccount: {namespace: vestibule-system, name: sample-apiserver}}
    resourceRules:
    - {verbs: ["*"], apiGroups: ["*"], resources: ["*"], namespaces: ["*"], clusterScope: true}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata:
  name: vestibule-server
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 15
    lendablePercent: 0
    limitResponse:
      type: Queue
      queuing: {queues: 8, handSize: 4, queueLengthLimit: 500}
---
# Initializers and checks must never queue behind the requests that wait for them. Add initializers that run in other namespaces.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: vestibule-initializers
spec:
  matchingPrecedence: 1100
  priorityLevelConfiguration: {name: vestibule-initializers}
  distinguisherMethod: {type: ByUser}
  rules:
  - subjects:
    - {kind: ServiceAccount, serviceAccount: {namespace: vestibule-system, name: "*"}}
    resourceRules:
    - {verbs: ["*"], apiGroups: ["*"], resources: ["*"], namespaces: ["*"], clusterScope: true}
  - subjects:
    - {kind: Group, group: {name: "system:authenticated"}}
    resourceRules:
    - {verbs: ["*"], apiGroups: [sample.vestibule.dev], resources: [workloads/admissionreview], namespaces: ["*"]}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata:
  name: vestibule-initializers
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 20
    lendablePercent: 0
    limitResponse:
      type: Queue
      queuing: {queues: 32, handSize: 4, queueLengthLimit: 500}
---
# An apply, a PUT or a PATCH may create or need a check, and so be held. The host cannot tell them from others, which nothing
# else would bound, so they queue at a level of their own. Kubernetes' controllers match earlier schemas.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: vestibule-applies
spec:
  matchingPrecedence: 8000
  priorityLevelConfiguration: {name: vestibule-applies}
  distinguisherMethod: {type: ByUser}
  rules:
  - subjects:
    - {kind: Group, group: {name: "system:authenticated"}}
    resourceRules:
    - {verbs: [patch, update], apiGroups: [sample.vestibule.dev], resources: [workloads, workloads/scale], namespaces: ["*"]}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata:
  name: vestibule-applies
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 40
    lendablePercent: 0
    borrowingLimitPercent: 0
    limitResponse:
      type: Queue
      queuing: {queues: 64, handSize: 4, queueLengthLimit: 500}
