package configuration

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/vestibule/vestibule/apis/v1alpha1"
	"github.com/vestibule/vestibule/internal/hostapi"
)

const (
	minPause = 50 * time.Millisecond
	// catchUpTime is how long the watch has to deliver an expected write before a list fetches it.
	catchUpTime = 250 * time.Millisecond
)

// apiSource follows the host's InitializerConfigurations.
//
// It is not an informer, which would go on answering from a stale cache when the host is lost or forbids it.
// Here the end of a watch is always followed by a consistent list, and if that fails, so do creates.
type apiSource struct {
	host   *host
	store  *Store
	nudged chan struct{}

	// Only run's goroutine uses these.
	byName       map[string]configuration
	seen         bool   // a list has succeeded
	absent       bool   // the last list found no CustomResourceDefinition
	watchFailing bool   // the last watch could not be opened
	failure      string // the last fault logged
}

func newAPISource(config *rest.Config, store *Store) (*apiSource, error) {
	h, err := newHost(config)
	return &apiSource{host: h, store: store, nudged: make(chan struct{}, 1)}, err
}

func (s *apiSource) nudge() {
	select {
	case s.nudged <- struct{}{}:
	default:
	}
}

func (s *apiSource) run(ctx context.Context) {
	for pause := minPause; ; pause *= 2 {
		started := time.Now()
		err := s.listAndWatch(ctx)
		if ctx.Err() != nil {
			return
		}
		switch {
		case err != nil:
			s.fail(ctx, err)
			pause = min(pause, hostapi.RetryInterval)
		case s.absent:
			pause = min(pause, hostapi.DiscoveryInterval)
		case time.Since(started) > hostapi.RetryInterval: // a watch has run its course
			pause = minPause
		default:
			pause = min(pause, hostapi.RetryInterval)
		}
		if err == nil && s.store.behind() {
			continue
		}
		select {
		case <-ctx.Done():
			return
		case <-s.nudged:
		case <-time.After(pause):
		}
	}
}

// listAndWatch returns nil when it is merely time to list again.
func (s *apiSource) listAndWatch(ctx context.Context) error {
	expected := s.store.expected.Load() // a consistent list that starts now includes that write
	objects, version, err := s.host.list(ctx)
	if err != nil {
		if !s.host.lacksAPI(ctx, err, s.seen) {
			return readError("list", err)
		}
		if !s.absent {
			hostapi.WarnAbsent(v1alpha1.InitializerConfigurations)
		}
		s.absent, s.byName = true, nil
		s.publish(ctx, expected)
		return nil
	}

	s.seen, s.absent = true, false
	listed := make(map[string]configuration, len(objects))
	for _, object := range objects {
		listed[object.GetName()] = s.compile(ctx, object)
	}
	s.byName = listed
	reached := max(expected, parseVersion(version))
	if !s.watchFailing { // otherwise creates would be let through between one failed watch and the next
		s.publish(ctx, reached)
	}

	watcher, err := s.host.watch(ctx, version)
	if apierrors.IsTooManyRequests(err) || apierrors.IsNotFound(err) || apierrors.IsResourceExpired(err) {
		s.watchFailing = false
		return nil // the host's cache is warming up, or the list is already out of date
	} else if err != nil {
		s.watchFailing = true
		return readError("watch", err)
	}
	defer watcher.Stop()
	if s.watchFailing {
		s.watchFailing = false
		s.publish(ctx, reached)
	}
	s.follow(ctx, watcher)
	return nil
}

// follow applies events until the watch ends, or fails to deliver an expected write.
func (s *apiSource) follow(ctx context.Context, watcher watch.Interface) {
	var overdue <-chan time.Time
	for {
		if !s.store.behind() {
			overdue = nil
		} else if overdue == nil {
			overdue = time.After(catchUpTime)
		}
		select {
		case <-ctx.Done():
			return
		case <-overdue:
			return
		case <-s.nudged:
		case event := <-watcher.ResultChan():
			object, ok := event.Object.(*unstructured.Unstructured)
			switch {
			case !ok || event.Type == watch.Error:
				return
			case event.Type == watch.Deleted:
				delete(s.byName, object.GetName())
			default:
				s.byName[object.GetName()] = s.compile(ctx, object)
			}
			s.publish(ctx, parseVersion(object.GetResourceVersion()))
		}
	}
}

// compile never fails: what is wrong with an object is kept in its entries, for the creates that they match.
func (s *apiSource) compile(ctx context.Context, object *unstructured.Unstructured) configuration {
	c, err := decode(object)
	if known, ok := s.byName[object.GetName()]; ok && known.digest == c.digest {
		c.entries = known.entries
		return c
	}
	c.entries = s.store.admitted.take(c, err)
	if errs := faults(c.entries); len(errs) > 0 {
		klog.FromContext(ctx).Error(errs.ToAggregate(), "Invalid InitializerConfiguration; the creates that it matches are refused, unless its failurePolicy is Ignore", "name", object.GetName())
	}
	return c
}

func (s *apiSource) publish(ctx context.Context, reached uint64) {
	entries := inOrder(s.byName)
	s.store.setAPI(entries, slices.Collect(maps.Values(s.byName)), reached)
	recordLoad(sourceAPI, faults(entries).ToAggregate())
	if s.failure != "" {
		s.failure = ""
		klog.FromContext(ctx).Info("Loaded the initializer configuration from the API")
	}
}

func (s *apiSource) fail(ctx context.Context, err error) {
	s.store.failAPI(err)
	recordLoad(sourceAPI, err)
	if err.Error() != s.failure {
		s.failure = err.Error()
		klog.FromContext(ctx).Error(err, "Cannot load the initializer configuration; creates are refused until it loads")
	}
}

func readError(verb string, err error) error {
	if apierrors.IsForbidden(err) {
		return hostapi.Forbidden(verb, v1alpha1.InitializerConfigurations)
	}
	return fmt.Errorf("cannot %s %s: %w", verb, v1alpha1.InitializerConfigurations.GroupResource(), err)
}

// parseVersion returns 0 for a resource version that is not a number. An expected write is then fetched by a list.
func parseVersion(resourceVersion string) uint64 {
	version, _ := strconv.ParseUint(resourceVersion, 10, 64)
	return version
}
