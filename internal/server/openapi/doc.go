// Package openapi holds the generated OpenAPI definitions of the Kubernetes types
// that standalone mode serves, and that other types embed.
package openapi
