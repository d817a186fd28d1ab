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
        description: InitializerConfiguration says which new objects wait for which initializers.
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
