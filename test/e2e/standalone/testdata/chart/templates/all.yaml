apiVersion: v1
kind: Secret
metadata: {name: shop}
stringData: {size: "{{ .Values.size }}"}
---
apiVersion: example.com/v1
kind: Widget
metadata: {name: shop}
spec: {size: {{ .Values.size }}}
---
apiVersion: sample.vestibule.dev/v1
kind: Workload
metadata: {name: shop}
spec:
  replicas: {{ .Values.size }}
  template: {spec: {containers: [{name: app, image: app}]}}
{{- if .Values.extra }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: shop}
{{- end }}
