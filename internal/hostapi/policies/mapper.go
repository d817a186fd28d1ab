package policies

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/vestibule/vestibule/internal/hostapi"
)

// lookupTimeout is short, because a plugin takes up no change of any policy while it waits.
const lookupTimeout = 3 * time.Second

// A lookup is what the host last said of a kind: a mapping, or trouble.
type lookup struct {
	mapping *meta.RESTMapping
	trouble *trouble
}

// mapper asks the host for each kind. Upstream's remembers for 30 seconds that a kind is missing,
// and at a host's start every custom kind is. The plugins call only RESTMapping, with one version.
type mapper struct {
	meta.RESTMapper
	parameters *parameters
}

func (m mapper) RESTMapping(groupKind schema.GroupKind, versions ...string) (*meta.RESTMapping, error) {
	if len(versions) != 1 {
		return m.RESTMapper.RESTMapping(groupKind, versions...)
	}
	p, kind := m.parameters, groupKind.WithVersion(versions[0])
	p.mu.Lock()
	found := p.lookups[kind]
	inUse := p.informerOf(found) != nil
	p.mu.Unlock()
	if inUse {
		return found.mapping, nil
	}

	found = p.lookUp(kind, found.trouble != nil && found.trouble.lasting)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.lookups[kind] = found
	if found.trouble != nil {
		return nil, found.trouble.err
	}
	return found.mapping, nil
}

func (p *parameters) lookUp(kind schema.GroupVersionKind, wasAbsent bool) lookup {
	ctx, cancel := context.WithTimeout(context.Background(), lookupTimeout)
	defer cancel()
	// A host fails its health check until its discovery has the custom kinds.
	starting := !wasAbsent && apierrors.IsInternalError(p.discovery.Get().AbsPath("/healthz").MaxRetries(0).Do(ctx).Error())
	mappings, err := hostapi.MappingsOf(ctx, p.discovery, kind)
	if err != nil {
		return lookup{trouble: &trouble{err: fmt.Errorf("cannot ask the host for the kinds in %s: %w", kind.GroupVersion(), err)}}
	}
	if len(mappings) > 0 {
		return lookup{mapping: mappings[0]}
	}
	t := absent(kind)
	t.lasting = !starting
	return lookup{trouble: t}
}

func absent(kind schema.GroupVersionKind) *trouble {
	return &trouble{err: fmt.Errorf("the host does not serve the kind %s in %s, which is its paramKind", kind.Kind, kind.GroupVersion()), lasting: true}
}
