apiVersion: example.com/v1
kind: Database
metadata:
  name: orders
spec:
  sizeMiB: 10
