// Package configuration decides which initializers a new object waits for, and which checks concern an object.
//
// A [Store] merges three sources, in this order: initializers compiled into the server,
// InitializerConfigurations in files, and those in the host's API. It keeps them current,
// and refuses to answer while it cannot tell what the API holds. It also tells the author of a
// configuration that is invalid or does nothing: in the reply to its write, in its status, or in the log.
package configuration
