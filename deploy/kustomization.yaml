# The sample server as an aggregated API server. See docs/operating/cluster.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- ../apis/crds
- server.yaml
- apiservices.yaml
- server-rbac.yaml
- user-roles.yaml
- flowcontrol.yaml
