// Package configuration decides which initializers a new object waits for.
//
// A [Store] merges three sources, in this order: initializers compiled into the server,
// InitializerConfigurations in files, and those in the host's API. It keeps them current,
// and refuses to answer while it cannot tell what the API holds.
package configuration
