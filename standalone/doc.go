// Package standalone runs an API server that needs no host cluster.
//
// It supplies in-process what a host would: etcd, authentication, RBAC, namespaces, config maps, secrets,
// service accounts, leases, events, quotas, webhook configurations, CEL policies and custom resources.
// An embedder adds its own groups with [API], and its own plugins through [Options.Admission].
package standalone
