apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: initializerconfigurations.vestibule.dev
spec:
  group: vestibule.dev
  scope: Cluster
  names:
    kind: InitializerConfiguration
    listKind: InitializerConfigurationList
    plural: initializerconfigurations
    singular: initializerconfiguration
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Reason
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].reason
    - name: Watched
      type: string
      jsonPath: .status.conditions[?(@.type=="Watched")].status
    - name: Matches
      type: string
      jsonPath: .status.matches
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Message
      type: string
      priority: 1
      jsonPath: .status.conditions[?(@.status=="False")].message
    schema:
      openAPIV3Schema:
        description: InitializerConfiguration says which new objects wait for which initializers, and which writes for which checks.
        type: object
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          initializers:
            description: Initializers run in this order, after those of configurations whose names sort earlier.
            type: array
            maxItems: 100
            items:
              type: object
              required: [name, rules]
              properties:
                name:
                  description: A domain of three or more segments, such as scan.example.com.
                  type: string
                  maxLength: 63
                  x-kubernetes-validations:
                  - rule: self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?){2,}$')
                    message: must be a lower-case domain of three or more segments, such as scan.example.com
                rules:
                  description: The resources whose creates wait. Any one rule may match. A rule for one version matches every version.
                  type: array
                  minItems: 1
                  maxItems: 64
                  items:
                    type: object
                    required: [apiGroups, apiVersions, resources]
                    properties:
                      apiGroups:
                        description: API groups without a version. "" is the core group, and "*" is all.
                        type: array
                        minItems: 1
                        items:
                          type: string
                          pattern: '^(\*|[-a-z0-9.]*)$'
                      apiVersions:
                        type: array
                        minItems: 1
                        items:
                          type: string
                          minLength: 1
                      resources:
                        description: Lower-case plural names, or "*". Subresources cannot be gated.
                        type: array
                        minItems: 1
                        items:
                          type: string
                          pattern: '^(\*|[-a-z0-9]+)$'
                      scope:
                        type: string
                        enum: [Cluster, Namespaced, "*"]
                namespaceSelector:
                  description: Only objects in namespaces with these labels wait, as for a webhook.
                  type: object
                  x-kubernetes-map-type: atomic
                  properties:
                    matchLabels:
                      type: object
                      maxProperties: 64
                      additionalProperties:
                        type: string
                        maxLength: 63
                        pattern: '^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$'
                    matchExpressions:
                      type: array
                      maxItems: 64
                      items:
                        type: object
                        required: [key, operator]
                        properties:
                          key:
                            type: string
                            maxLength: 317
                            pattern: '^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'
                          operator:
                            type: string
                            enum: [In, NotIn, Exists, DoesNotExist]
                          values:
                            type: array
                            items:
                              type: string
                              maxLength: 63
                              pattern: '^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$'
                        x-kubernetes-validations:
                        - rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                          message: In and NotIn need values; Exists and DoesNotExist take none
                objectSelector:
                  description: Only objects with these labels wait, as for a webhook.
                  type: object
                  x-kubernetes-map-type: atomic
                  properties:
                    matchLabels:
                      type: object
                      maxProperties: 64
                      additionalProperties:
                        type: string
                        maxLength: 63
                        pattern: '^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$'
                    matchExpressions:
                      type: array
                      maxItems: 64
                      items:
                        type: object
                        required: [key, operator]
                        properties:
                          key:
                            type: string
                            maxLength: 317
                            pattern: '^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'
                          operator:
                            type: string
                            enum: [In, NotIn, Exists, DoesNotExist]
                          values:
                            type: array
                            items:
                              type: string
                              maxLength: 63
                              pattern: '^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$'
                        x-kubernetes-validations:
                        - rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                          message: In and NotIn need values; Exists and DoesNotExist take none
                matchConditions:
                  description: CEL expressions that must all be true, as for a webhook. One that fails refuses the create, or adds the step if failurePolicy is Ignore.
                  type: array
                  maxItems: 64
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [name]
                  items:
                    type: object
                    required: [name, expression]
                    properties:
                      name:
                        type: string
                        minLength: 1
                      expression:
                        type: string
                        minLength: 1
                timeoutSeconds:
                  description: How long the step may take, from when it reaches the head. 7 days at most.
                  type: integer
                  format: int32
                  default: 300
                  minimum: 1
                  maximum: 604800
                failurePolicy:
                  description: What a timeout does. Fail fails the object; Ignore skips the step.
                  type: string
                  default: Fail
                  enum: [Fail, Ignore]
                subjects:
                  description: As in a RoleBinding. If set, only these and system:masters may take this step.
                  type: array
                  maxItems: 16
                  items:
                    type: object
                    required: [kind, name]
                    properties:
                      kind:
                        type: string
                        enum: [User, Group, ServiceAccount]
                      apiGroup:
                        type: string
                        enum: ["", rbac.authorization.k8s.io]
                      name:
                        type: string
                        minLength: 1
                        maxLength: 253
                      namespace:
                        type: string
                        maxLength: 63
                    x-kubernetes-validations:
                    - rule: self.kind != 'ServiceAccount' || (has(self.__namespace__) && self.__namespace__ != '')
                      message: a ServiceAccount needs a namespace
                sideEffects:
                  description: None lets the server call a webhook or a compiled-in function before it stores anything. If all such steps answer within 250 ms, there is one write.
                  type: string
                  enum: [None, NoneOnDryRun, Some]
                webhook:
                  description: Called for the step as a mutating admission webhook is, but for as long as timeoutSeconds.
                  type: object
                  properties:
                    url:
                      type: string
                      pattern: '^https://'
                    caBundle:
                      type: string
                      format: byte
                    service:
                      type: object
                      required: [namespace, name]
                      properties:
                        namespace:
                          type: string
                        name:
                          type: string
                        path:
                          type: string
                        port:
                          type: integer
                          format: int32
                          minimum: 1
                          maximum: 65535
                  x-kubernetes-validations:
                  - rule: has(self.url) != has(self.service)
                    message: needs either url or service
          checks:
            description: Checks must pass a create, and every later change of the fields that they guard. Each has a webhook, subjects, or a function compiled into the server.
            type: array
            maxItems: 100
            items:
              type: object
              required: [name, rules]
              x-kubernetes-validations:
              - rule: '!has(self.webhook) || !has(self.subjects) || size(self.subjects) == 0'
                message: a check has either a webhook or subjects; for both, make two checks
              - rule: '!has(self.approvals) || has(self.subjects) && size(self.subjects) > 0'
                message: approvals needs subjects
              properties:
                name:
                  description: A domain of three or more segments, such as scan.example.com.
                  type: string
                  maxLength: 63
                  x-kubernetes-validations:
                  - rule: self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?){2,}$')
                    message: must be a lower-case domain of three or more segments, such as scan.example.com
                rules:
                  description: The resources whose writes wait. Any one rule may match, in every version. Objects are compared in the first version that it names, or else in the storage version.
                  type: array
                  minItems: 1
                  maxItems: 64
                  items:
                    type: object
                    required: [apiGroups, apiVersions, resources]
                    properties:
                      apiGroups:
                        description: API groups without a version. "" is the core group, and "*" is all.
                        type: array
                        minItems: 1
                        items:
                          type: string
                          pattern: '^(\*|[-a-z0-9.]*)$'
                      apiVersions:
                        type: array
                        minItems: 1
                        items:
                          type: string
                          minLength: 1
                      resources:
                        description: Lower-case plural names, or "*". Their subresources are covered too.
                        type: array
                        minItems: 1
                        items:
                          type: string
                          pattern: '^(\*|[-a-z0-9]+)$'
                      scope:
                        type: string
                        enum: [Cluster, Namespaced, "*"]
                namespaceSelector:
                  description: Only objects in namespaces with these labels wait, as for a webhook.
                  type: object
                  x-kubernetes-map-type: atomic
                  properties:
                    matchLabels:
                      type: object
                      maxProperties: 64
                      additionalProperties:
                        type: string
                        maxLength: 63
                        pattern: '^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$'
                    matchExpressions:
                      type: array
                      maxItems: 64
                      items:
                        type: object
                        required: [key, operator]
                        properties:
                          key:
                            type: string
                            maxLength: 317
                            pattern: '^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'
                          operator:
                            type: string
                            enum: [In, NotIn, Exists, DoesNotExist]
                          values:
                            type: array
                            items:
                              type: string
                              maxLength: 63
                              pattern: '^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$'
                        x-kubernetes-validations:
                        - rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                          message: In and NotIn need values; Exists and DoesNotExist take none
                objectSelector:
                  description: Only objects with these labels wait. An update that brings an object in or out needs the check.
                  type: object
                  x-kubernetes-map-type: atomic
                  properties:
                    matchLabels:
                      type: object
                      maxProperties: 64
                      additionalProperties:
                        type: string
                        maxLength: 63
                        pattern: '^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$'
                    matchExpressions:
                      type: array
                      maxItems: 64
                      items:
                        type: object
                        required: [key, operator]
                        properties:
                          key:
                            type: string
                            maxLength: 317
                            pattern: '^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'
                          operator:
                            type: string
                            enum: [In, NotIn, Exists, DoesNotExist]
                          values:
                            type: array
                            items:
                              type: string
                              maxLength: 63
                              pattern: '^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$'
                        x-kubernetes-validations:
                        - rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                          message: In and NotIn need values; Exists and DoesNotExist take none
                matchConditions:
                  description: CEL expressions that must all be true. They see the old and the new object one at a time, as object.
                  type: array
                  maxItems: 64
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [name]
                  items:
                    type: object
                    required: [name, expression]
                    properties:
                      name:
                        type: string
                        minLength: 1
                      expression:
                        type: string
                        minLength: 1
                timeoutSeconds:
                  description: How long the check may take. 7 days at most.
                  type: integer
                  format: int32
                  default: 300
                  minimum: 1
                  maximum: 604800
                failurePolicy:
                  description: What a timeout does. Fail refuses the write; Ignore skips the check.
                  type: string
                  default: Fail
                  enum: [Fail, Ignore]
                subjects:
                  description: As in a RoleBinding. The people or controllers who answer. None can answer for a write of their own.
                  type: array
                  maxItems: 16
                  items:
                    type: object
                    required: [kind, name]
                    properties:
                      kind:
                        type: string
                        enum: [User, Group, ServiceAccount]
                      apiGroup:
                        type: string
                        enum: ["", rbac.authorization.k8s.io]
                      name:
                        type: string
                        minLength: 1
                        maxLength: 253
                      namespace:
                        type: string
                        maxLength: 63
                    x-kubernetes-validations:
                    - rule: self.kind != 'ServiceAccount' || (has(self.__namespace__) && self.__namespace__ != '')
                      message: a ServiceAccount needs a namespace
                approvals:
                  description: How many distinct users of the subjects must pass it. The default is 1.
                  type: integer
                  format: int32
                  minimum: 1
                  maximum: 16
                fields:
                  description: Dotted paths into maps, such as spec.template. The default is everything but metadata and status. With fields, each rule must name a version.
                  type: array
                  maxItems: 64
                  items:
                    type: string
                    maxLength: 256
                    pattern: '^[^.\s\[\]*]+([.][^.\s\[\]*]+)*$'
                sideEffects:
                  description: None lets the server call a webhook or a compiled-in function before it stores anything. If all such steps answer within 250 ms, there is one write.
                  type: string
                  enum: [None, NoneOnDryRun, Some]
                webhook:
                  description: Called as a validating admission webhook is, but for as long as timeoutSeconds.
                  type: object
                  properties:
                    url:
                      type: string
                      pattern: '^https://'
                    caBundle:
                      type: string
                      format: byte
                    service:
                      type: object
                      required: [namespace, name]
                      properties:
                        namespace:
                          type: string
                        name:
                          type: string
                        path:
                          type: string
                        port:
                          type: integer
                          format: int32
                          minimum: 1
                          maximum: 65535
                  x-kubernetes-validations:
                  - rule: has(self.url) != has(self.service)
                    message: needs either url or service
          status:
            description: What the servers that follow this configuration have found.
            type: object
            properties:
              observedGeneration:
                description: The generation that the rest describes.
                type: integer
                format: int64
              conditions:
                description: Ready says whether all of it is in force, and Watched whether someone has watched for each step.
                type: array
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [type]
                items:
                  type: object
                  required: [type, status, reason, message, lastTransitionTime]
                  properties:
                    type:
                      type: string
                    status:
                      type: string
                      enum: ["True", "False", Unknown]
                    observedGeneration:
                      type: integer
                      format: int64
                    lastTransitionTime:
                      type: string
                      format: date-time
                    reason:
                      type: string
                    message:
                      type: string
              matches:
                description: The resources that it gates, in short, for people.
                type: string
              initializers:
                description: One item for each initializer, in the same order.
                type: array
                items:
                  type: object
                  required: [name]
                  properties:
                    name:
                      type: string
                    resources:
                      description: What its rules match on some server, as resource.group. A rule for all resources appears as it was written.
                      type: array
                      items:
                        type: string
                    watched:
                      description: The resources on which someone has watched for this step.
                      type: array
                      items:
                        type: string
                    error:
                      description: Why it is invalid.
                      type: string
              checks:
                description: One item for each check, in the same order.
                type: array
                items:
                  type: object
                  required: [name]
                  properties:
                    name:
                      type: string
                    resources:
                      description: What its rules match on some server, as resource.group. A rule for all resources appears as it was written.
                      type: array
                      items:
                        type: string
                    watched:
                      description: The resources on which it has an answerer.
                      type: array
                      items:
                        type: string
                    unknownFields:
                      description: Those of its fields that a resource lacks. It guards the default there.
                      type: array
                      items:
                        type: string
                    error:
                      description: Why it is invalid.
                      type: string
