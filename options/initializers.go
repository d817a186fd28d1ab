package options

import (
	"context"

	"k8s.io/client-go/rest"

	"github.com/vestibule/vestibule/apis/v1alpha1"
)

// compiledIn holds the initializers that run inside the server.
type compiledIn struct{}

// imposed returns the rules that no configuration removes.
func (*compiledIn) imposed() []v1alpha1.Initializer { return nil }

// run serves the initializers until ctx ends. The writes of trusted stay in the process,
// pass every step's subjects, and may finish several steps at once.
func (*compiledIn) run(ctx context.Context, trusted *rest.Config) {}
