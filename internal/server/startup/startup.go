// Package startup lets a post-start hook stop a server that can shut down in good order.
// A hook's own error ends the whole process.
package startup

import "context"

type key struct{}

// WithFailure returns a context to run a server with. Its hooks' failures go to fail, which must stop the server.
func WithFailure(ctx context.Context, fail func(error)) context.Context {
	return context.WithValue(ctx, key{}, fail)
}

// Fail stops the server whose hook has ctx. The hook returns the result.
func Fail(ctx context.Context, err error) error {
	fail, ok := ctx.Value(key{}).(func(error))
	if !ok {
		return err
	}
	fail(err)
	<-ctx.Done() // The server is not ready while a hook runs.
	return nil
}
