// Package cluster runs Kubernetes' own programs, and this module's, as child processes on
// loopback. End-to-end tests and the load driver share it, so it returns errors and needs no
// testing.T.
//
//	c, err := cluster.Start(ctx, cluster.Config{})
//	if cluster.Skippable(err) { ... }
//	defer c.Stop()
//	client := kubernetes.NewForConfigOrDie(c.Admin())
//
// There is no kubelet and no network behind a Service. Reach a webhook by URL, and an aggregated
// server by an ExternalName Service for localhost.
package cluster
