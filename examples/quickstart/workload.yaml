apiVersion: sample.vestibule.dev/v1
kind: Workload
metadata:
  name: web
spec:
  template:
    spec:
      containers:
      - name: web
        image: registry.example.com/web:1.0
