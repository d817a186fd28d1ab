package initialresources

import (
	"context"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

const (
	week  = 7 * 24 * time.Hour
	month = 30 * 24 * time.Hour

	enoughSamples = 30
	// answerLifetime spares the source when a controller makes many pods of one image.
	answerLifetime = 5 * time.Minute
	// parallelQueries is for one request.
	parallelQueries = 8
)

// gap is a resource that a container says nothing about.
type gap struct {
	container *corev1.Container
	resource  corev1.ResourceName
	// estimate stays zero if there is none.
	estimate resource.Quantity
}

// estimateAll fills in the estimates that it can get in time, and returns the first error.
func (p *plugin) estimateAll(ctx context.Context, namespace string, gaps []gap) error {
	if len(gaps) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, p.config.Timeout.Duration)
	defer cancel()
	var group errgroup.Group
	group.SetLimit(parallelQueries)
	for i := range gaps {
		group.Go(func() (err error) {
			g := &gaps[i]
			g.estimate, err = p.estimate(ctx, namespace, g.container.Image, g.resource)
			return err
		})
	}
	return group.Wait()
}

// estimate widens the question until an answer has enough samples. For the widest, one will do.
func (p *plugin) estimate(ctx context.Context, namespace, image string, name corev1.ResourceName) (resource.Quantity, error) {
	for _, query := range []Query{
		{Image: image, Namespace: namespace, Window: week},
		{Image: image, Namespace: namespace, Window: month},
		{Image: image, Window: week},
		{Image: image, Window: month},
		{Image: parseImage(image).repository, AnyTag: true, Window: month},
	} {
		query.Resource, query.Percentile = name, p.config.Percentile
		usage, err := p.ask(ctx, query)
		if err != nil {
			return resource.Quantity{}, err
		}
		if usage.Samples >= enoughSamples || query.AnyTag && usage.Samples > 0 {
			return usage.Value.DeepCopy(), nil
		}
	}
	return resource.Quantity{}, nil
}

func (p *plugin) ask(ctx context.Context, query Query) (Usage, error) {
	if usage, found := p.answers.Get(query); found {
		return usage.(Usage), nil
	}
	if err := ctx.Err(); err != nil {
		return Usage{}, err
	}
	usage, err := p.source.Usage(ctx, query)
	if err == nil {
		p.answers.Add(query, usage, answerLifetime)
	}
	return usage, err
}

// imageName is the parts of "host:port/path:tag@digest".
type imageName struct{ repository, tag, digest string }

func parseImage(image string) (name imageName) {
	name.repository, name.digest, _ = strings.Cut(image, "@")
	if colon := strings.LastIndex(name.repository, ":"); colon > strings.LastIndex(name.repository, "/") {
		name.repository, name.tag = name.repository[:colon], name.repository[colon+1:]
	}
	return name
}
