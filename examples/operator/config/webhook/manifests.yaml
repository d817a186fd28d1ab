# This takes the place of the two webhook configurations, whose calls may last only 30 seconds.
# Replace each CA_BUNDLE with the webhooks' certificate authority, in base64.
apiVersion: vestibule.dev/v1alpha1
kind: InitializerConfiguration
metadata:
  name: databases
initializers:
- name: defaults.example.com
  rules: &databases
  - {apiGroups: [example.com], apiVersions: [v1], resources: [databases]}
  webhook: {url: "https://127.0.0.1:9443/mutate-example-com-v1-database", caBundle: CA_BUNDLE}
  timeoutSeconds: 600
- name: provision.example.com
  rules: *databases
  timeoutSeconds: 600
checks:
- name: size.example.com
  rules: *databases
  fields: [spec.sizeMiB]
  webhook: {url: "https://127.0.0.1:9443/validate-example-com-v1-database", caBundle: CA_BUNDLE}
  timeoutSeconds: 600
