package configuration

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/predicates/namespace"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/registry/generic"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/vestibule/vestibule/apis/v1alpha1"
	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/hostapi"
)

// loadWait is how long a create waits for the configuration before it is told to retry.
const loadWait = 2 * time.Second

var errNotLoaded = errors.New("the initializer configuration has not loaded yet")

// Options says where a Store finds its configuration. Every field is optional.
type Options struct {
	// Imposed are compiled into the server. They come first, and no configuration removes them.
	Imposed []v1alpha1.Initializer
	// ImposedChecks are the same for checks, and CompiledIn reports whether the server has a function for a check.
	ImposedChecks []v1alpha1.Check
	CompiledIn    func(resource schema.GroupResource, check string) bool
	// Path is a file, or a folder of .yaml, .yml and .json files.
	Path string
	// Host is the server whose InitializerConfigurations are watched.
	Host *rest.Config
	// Client and Informers supply the labels for a namespaceSelector. The caller starts Informers.
	Client    kubernetes.Interface
	Informers informers.SharedInformerFactory
	// Cluster is set in kube-apiserver.
	Cluster bool
	// Authorizer answers the authorizer variable of match conditions.
	Authorizer authorizer.UnconditionalAuthorizer
}

// Store holds the merged configuration. It is safe for concurrent use.
type Store struct {
	// Schemas is set before the store is used for checks.
	Schemas Schemas

	cluster    bool
	compiledIn func(resource schema.GroupResource, check string) bool
	namespaces *namespace.Matcher
	authorizer authorizer.UnconditionalAuthorizer
	files      *fileSource
	api        *apiSource
	loadWait   time.Duration
	admitted   admitted
	// reporter is nil unless the store observes a server.
	reporter *reporter

	current  atomic.Pointer[snapshot]
	expected atomic.Uint64 // the newest resource version passed to Expect

	mu                          sync.Mutex // serializes writers of current
	imposed, fromFiles, fromAPI []*entry
}

// snapshot is the configuration at one moment. It never changes once published.
type snapshot struct {
	*index // of the initializers
	checks *index
	// stored are the configurations in the API.
	stored []configuration
	// reached is the resource version up to which the API's writes are included.
	reached uint64
	// err says why the API's part is unknown, and once whether it has ever been known.
	err  error
	once bool
	// replaced is closed when there is a newer snapshot.
	replaced chan struct{}
}

// NewStore checks the imposed initializers and loads the files. It does not call the host.
func NewStore(o Options) (*Store, error) {
	registerMetrics()
	s := &Store{cluster: o.Cluster, compiledIn: o.CompiledIn, authorizer: o.Authorizer, loadWait: loadWait, admitted: newAdmitted()}
	if o.Client != nil && o.Informers != nil {
		s.namespaces = &namespace.Matcher{Client: o.Client, NamespaceLister: o.Informers.Core().V1().Namespaces().Lister()}
	}
	for _, initializer := range o.Imposed {
		e := compile(initializer, "the server", field.NewPath("initializer"))
		if len(e.invalid) > 0 {
			return nil, fmt.Errorf("compiled-in initializer %q: %w", initializer.Name, e.invalid.ToAggregate())
		}
		s.imposed = append(s.imposed, e)
	}
	for _, check := range o.ImposedChecks {
		e := compileCheck(check, "the server", field.NewPath("check"))
		if len(e.invalid) > 0 {
			return nil, fmt.Errorf("compiled-in check %q: %w", check.Name, e.invalid.ToAggregate())
		}
		s.imposed = append(s.imposed, e)
	}

	var err error
	if o.Path != "" {
		if s.files, s.fromFiles, err = newFileSource(o.Path); err != nil {
			return nil, fmt.Errorf("initializer configuration: %w", err)
		}
	}
	first := &snapshot{replaced: make(chan struct{})}
	s.merge(first)
	if o.Host != nil {
		if s.api, err = newAPISource(o.Host, s); err != nil {
			return nil, err
		}
		first.err = errNotLoaded
	}
	s.current.Store(first)
	return s, nil
}

// Validating returns a server's admission chain, with a refusal of an invalid InitializerConfiguration in front.
func (s *Store) Validating(chain admission.Interface) admission.Interface {
	return admission.NewChainHandler(&validator{admission.NewHandler(admission.Create, admission.Update), s, s.observer()}, chain)
}

// ObserveStorage lets the store see which resources a server stores, so that [Store.Run] can report a rule that matches nothing.
func (s *Store) ObserveStorage(next generic.RESTOptionsGetter) generic.RESTOptionsGetter {
	return observedStorage{next, s.observer()}
}

// ObserveWatches does the same for a step that nobody watches for.
func (s *Store) ObserveWatches(c *server.Config) {
	seen, buildChain := s.observer(), c.BuildHandlerChainFunc
	c.BuildHandlerChainFunc = func(api http.Handler, c *server.Config) http.Handler { return buildChain(seen.watchesOf(api), c) }
}

func (s *Store) observer() *observer {
	if s.reporter == nil {
		s.reporter = newReporter(s, newObserver())
	}
	return s.reporter.seen
}

// view returns what the server has seen and what it has.
func (s *Store) view(seen *observer) view {
	v := seen.view()
	v.schemas, v.compiledIn = s.Schemas, s.compiledIn
	return v
}

// Run keeps the store current until ctx ends. Call it once.
func (s *Store) Run(ctx context.Context) {
	var sources sync.WaitGroup
	if s.files != nil {
		sources.Go(func() { s.files.run(ctx, s.setFiles) })
	}
	if s.api != nil {
		sources.Go(func() { s.api.run(ctx) })
	}
	if s.reporter != nil {
		sources.Go(func() { s.reporter.run(ctx) })
	}
	<-ctx.Done()
	sources.Wait()
}

// Check is a readiness check. It fails, and says why, while the host's configuration is unknown.
func (s *Store) Check(*http.Request) error {
	return s.current.Load().err
}

// Expect tells the store that this very server has stored a create, update or delete of an
// InitializerConfiguration at resourceVersion. Later calls of Match and PolicyFor take that write into account.
func (s *Store) Expect(resourceVersion uint64) {
	if s.api == nil {
		return
	}
	for {
		newest := s.expected.Load()
		if resourceVersion <= newest {
			return
		}
		if s.expected.CompareAndSwap(newest, resourceVersion) {
			s.api.nudge()
			return
		}
	}
}

// loaded returns a snapshot that includes every expected write, or the error for a client that has to retry.
func (s *Store) loaded(ctx context.Context) (*snapshot, error) {
	expected := s.expected.Load()
	var timeout <-chan time.Time
	for {
		current := s.current.Load()
		if current.err == nil && current.reached >= expected {
			return current, nil
		}
		if timeout == nil {
			timeout = time.After(s.loadWait)
		}
		select {
		case <-current.replaced:
		case <-timeout:
			return nil, loadingError(current.err)
		case <-ctx.Done():
			return nil, loadingError(current.err)
		}
	}
}

func loadingError(err error) error {
	cause := initialization.CauseConfigurationFailure
	if err == nil || errors.Is(err, errNotLoaded) {
		cause, err = initialization.CauseConfigurationPending, errNotLoaded
	}
	return hostapi.Loading("cannot tell which initializers and checks apply", cause, err, 1)
}

func (s *Store) setFiles(entries []*entry) {
	s.publish(func(next *snapshot) {
		s.fromFiles = entries
		s.merge(next)
	})
}

func (s *Store) setAPI(entries []*entry, stored []configuration, reached uint64) {
	s.publish(func(next *snapshot) {
		s.fromAPI, next.stored = entries, stored
		next.reached, next.err, next.once = max(next.reached, reached), nil, true
		s.merge(next)
	})
}

func (s *Store) failAPI(err error) {
	s.publish(func(next *snapshot) { next.err = err })
}

// behind reports whether an expected write is still missing.
func (s *Store) behind() bool {
	return s.current.Load().reached < s.expected.Load()
}

// local returns the entries that are not in the API, by source.
func (s *Store) local() map[string][]*entry {
	s.mu.Lock()
	defer s.mu.Unlock()
	return map[string][]*entry{sourceServer: s.imposed, sourceFiles: s.fromFiles}
}

func (s *Store) merge(into *snapshot) {
	entries := slices.Concat(s.imposed, s.fromFiles, s.fromAPI)
	into.index, into.checks = newIndex(entries, false), newIndex(entries, true)
}

func (s *Store) publish(edit func(next *snapshot)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	previous := s.current.Load()
	next := *previous
	next.replaced = make(chan struct{})
	edit(&next)
	s.current.Store(&next)
	close(previous.replaced)
}
