// Package openapi holds the generated OpenAPI definitions of the sample's types.
package openapi
