package initialresources

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apiserver/pkg/admission"
)

// Source knows what containers have used in the past. It must be safe for concurrent use, and
// return when the context ends.
type Source interface {
	// Usage answers a query. Having no samples is not an error.
	Usage(ctx context.Context, query Query) (Usage, error)
}

// Query asks for a percentile of one image's use of one resource.
type Query struct {
	// Resource is cpu or memory.
	Resource corev1.ResourceName
	// Image is as the container names it or, with AnyTag, without its tag and digest.
	Image string
	// AnyTag includes every tag and digest of the image.
	AnyTag bool
	// Namespace is empty for all namespaces.
	Namespace string
	// Window is how far back to look.
	Window time.Duration
	// Percentile is from 1 to 100.
	Percentile int
}

// Usage is the answer to a Query.
type Usage struct {
	// Value is the percentile of all the samples, in cores or bytes.
	Value resource.Quantity
	// Samples is how many there were.
	Samples int64
}

// WithSource returns an initializer, for AdmissionOptions.ApplyTo, that gives the plugin a source.
// It takes the place of one in the configuration file.
func WithSource(source Source) admission.PluginInitializer { return sourceInitializer{source} }

type sourceInitializer struct{ source Source }

func (i sourceInitializer) Initialize(p admission.Interface) {
	if p, ok := p.(*plugin); ok {
		p.source = i.source
	}
}
