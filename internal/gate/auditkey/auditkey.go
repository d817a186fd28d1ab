// Package auditkey names the gate's audit annotations.
package auditkey

const (
	// Gated lists the initializers that a new object waits for.
	Gated = "initializers.vestibule.dev/gated"
	// Bypassed lists the configured initializers that a create left out, or says why all were.
	Bypassed = "initializers.vestibule.dev/bypassed"
	// Held marks a create whose reply waited for initializers.
	Held = "initializers.vestibule.dev/held"
	// Skipped names the initializer that timed out under Ignore.
	Skipped = "initializers.vestibule.dev/skipped"
	// Revealed marks the write that made the object visible.
	Revealed = "initializers.vestibule.dev/revealed"
	// Failed holds the reason, on the write that failed the object and on the server's deletion of it.
	Failed = "initializers.vestibule.dev/failed"
)
