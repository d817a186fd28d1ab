apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: podpresets.vestibule.dev
spec:
  group: vestibule.dev
  scope: Namespaced
  names:
    kind: PodPreset
    listKind: PodPresetList
    plural: podpresets
    singular: podpreset
  versions:
  - name: v1alpha1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        description: PodPreset adds settings to the new pods of its namespace that match its selector.
        type: object
        required: [spec]
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
            properties:
              # The name follows "podpreset-" in an annotation's key, which has 63 characters at most.
              name:
                type: string
                maxLength: 53
          spec:
            type: object
            x-kubernetes-validations:
            - rule: has(self.env) || has(self.envFrom) || has(self.volumes) || has(self.volumeMounts)
              message: set at least one of env, envFrom, volumes and volumeMounts
            properties:
              selector:
                description: Matches the pod's labels. An empty selector matches every pod.
                type: object
                x-kubernetes-map-type: atomic
                properties:
                  matchLabels:
                    type: object
                    additionalProperties:
                      type: string
                  matchExpressions:
                    type: array
                    items:
                      type: object
                      required: [key, operator]
                      properties:
                        key:
                          type: string
                        operator:
                          type: string
                          enum: [In, NotIn, Exists, DoesNotExist]
                        values:
                          type: array
                          items:
                            type: string
              env:
                description: Variables for each regular and init container, written as in a container.
                type: array
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [name]
                items:
                  type: object
                  required: [name]
                  properties:
                    name:
                      type: string
                      minLength: 1
                    value:
                      type: string
                    valueFrom:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
              envFrom:
                description: Sources of variables for each regular and init container, written as in a container.
                type: array
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
              volumes:
                description: Volumes for the pod, written as in a pod.
                type: array
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [name]
                items:
                  type: object
                  required: [name]
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    name:
                      type: string
                      minLength: 1
              volumeMounts:
                description: Mounts for each regular and init container, written as in a container.
                type: array
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [name]
                items:
                  type: object
                  required: [name, mountPath]
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    name:
                      type: string
                      minLength: 1
                    mountPath:
                      type: string
                      minLength: 1
