- resource: secrets
  object: {data: {a: Yg==}}
  create:
  - {data: null}
  - {stringData: {a: other, c: d}}
  - {stringData: {c: d}, data: null}
  - {data: {a b: Yg==}}
  - {stringData: {..: c}}
  - {data: {a: not base64}}
  - {stringData: {a: <1048576 bytes>}}
  - {stringData: {a: <1048576 bytes>, b: c}}
  - {type: helm.sh/release.v1}
  - {type: kubernetes.io/service-account-token}
  - {type: kubernetes.io/service-account-token, metadata: {annotations: {kubernetes.io/service-account.name: a}}}
  - {type: kubernetes.io/dockercfg}
  - {type: kubernetes.io/dockercfg, stringData: {.dockercfg: "{}"}}
  - {type: kubernetes.io/dockercfg, stringData: {.dockercfg: "[]"}}
  - {type: kubernetes.io/dockerconfigjson, stringData: {.dockercfg: "{}"}}
  - {type: kubernetes.io/dockerconfigjson, stringData: {.dockerconfigjson: '{"auths": {}}'}}
  - {type: kubernetes.io/dockerconfigjson, stringData: {.dockerconfigjson: ""}}
  - {type: kubernetes.io/basic-auth}
  - {type: kubernetes.io/basic-auth, stringData: {password: ""}}
  - {type: kubernetes.io/ssh-auth, stringData: {ssh-privatekey: ""}}
  - {type: kubernetes.io/ssh-auth, stringData: {ssh-privatekey: a}}
  - {type: kubernetes.io/tls, stringData: {tls.crt: a}}
  - {type: kubernetes.io/tls, stringData: {tls.key: a}}
  - {type: kubernetes.io/tls, stringData: {tls.crt: "", tls.key: ""}}
  update:
  - {stringData: {a: other}}
  - {data: {a: null}}
  - {type: other}
  - {type: null}
  - {immutable: true, data: {a: Yw==}}
  selectors: [type=Opaque, type!=Opaque, data=a]
- resource: secrets
  object: {type: example.com/a, immutable: true, stringData: {a: b}}
  update:
  - {stringData: {a: c}}
  - {immutable: false}
  - {immutable: null}
  - {type: null}

- resource: serviceaccounts
  object: {secrets: [{name: a}], imagePullSecrets: [{name: b}], automountServiceAccountToken: false}
  create:
  - {secrets: null, imagePullSecrets: null, automountServiceAccountToken: null}
  - {secrets: {namespace: other, kind: Secret, uid: u}}
  - {secrets: {name: A b}, imagePullSecrets: {name: ""}}
  update:
  - {secrets: {name: c, namespace: other}}
  - {automountServiceAccountToken: true}

# The tokens that a server has issued are reviewed in token_test.go.
- resource: tokenreviews.authentication.k8s.io
  object: {spec: {token: unknown}}
  create:
  - {}
  - {spec: {token: null}}
  - {spec: {token: a.b.c}}
  - {spec: {audiences: [a]}}
  - {metadata: {name: a}}
  - {as: author}
