package collector

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/storage/value"
)

// The keys are under the server's prefix, and are part of the stored format.
const (
	// ownKeys begins each key that the server keeps for itself. No group or resource has an underscore.
	ownKeys     = "_"
	sparedKeys  = ownKeys + "collector/spared/"
	surveyedKey = ownKeys + "collector/surveyed"

	linksPerKey = 1000
	pageSize    = 500
)

// Record has the references that led nowhere when collection began. Their objects were safe until then, and stay so.
//
// The first server to collect surveys etcd for them. It reads etcd itself, since the API does not show an object whose
// type is not served or whose conversion webhook is down. The record has only UIDs, so it holds at any revision and
// any time. Nothing is collected until it is complete, and a survey that is cut short is made again.
type Record struct {
	kv     clientv3.KV
	prefix string
	// transformers is nil if nothing is encrypted.
	transformers value.ResourceTransformers

	surveyed bool
	// revision is the one to survey, or 0 for the latest.
	revision int64
}

// OpenRecord makes one read. Call it before the server serves, so that an owner deleted from then on loses its dependents.
func OpenRecord(ctx context.Context, kv clientv3.KV, prefix string, transformers value.ResourceTransformers) (*Record, error) {
	r := &Record{kv: kv, prefix: strings.TrimSuffix(path.Join("/", prefix), "/") + "/", transformers: transformers}
	marker, err := kv.Get(ctx, r.prefix+surveyedKey)
	if err != nil {
		return nil, fmt.Errorf("reading the garbage collector's record: %w", err)
	}
	r.surveyed, r.revision = len(marker.Kvs) > 0, marker.Header.Revision
	return r, nil
}

// Suspend is for a server that does not collect. It has the next one that does make a new survey.
func (r *Record) Suspend(ctx context.Context) error {
	if !r.surveyed {
		return nil
	}
	if _, err := r.kv.Delete(ctx, r.prefix+surveyedKey); err != nil {
		return fmt.Errorf("recording that garbage is not collected: %w", err)
	}
	return nil
}

// load returns the record, which it first makes if there is none.
func (r *Record) load(ctx context.Context) (sets.Set[link], error) {
	if !r.surveyed {
		if err := r.survey(ctx); err != nil {
			if errors.Is(err, rpctypes.ErrCompacted) {
				r.revision = 0 // A later state can only spare more.
			}
			return nil, fmt.Errorf("looking for objects whose owners are already gone: %w", err)
		}
		r.surveyed = true
	}
	spared := sets.New[link]()
	return spared, r.each(ctx, r.prefix+sparedKeys, 0, func(kv *mvccpb.KeyValue) error {
		if len(kv.Value)%len(link{}) != 0 {
			return fmt.Errorf("etcd's key %q is damaged; to have it made again, delete it and %q, and restart", kv.Key, r.prefix+surveyedKey)
		}
		for digest := range slices.Chunk(kv.Value, len(link{})) {
			spared.Insert(link(digest))
		}
		return nil
	})
}

func (r *Record) survey(ctx context.Context) error {
	objects := map[types.UID]*object{}
	if err := r.each(ctx, r.prefix, r.revision, func(kv *mvccpb.KeyValue) error {
		if strings.HasPrefix(string(kv.Key), r.prefix+ownKeys) {
			return nil
		}
		o, err := r.decode(ctx, string(kv.Key), kv.Value)
		if err != nil {
			return fmt.Errorf("etcd's key %q cannot be read; mend or delete it: %w", kv.Key, err)
		}
		if o != nil {
			objects[o.uid] = o
		}
		return nil
	}); err != nil {
		return err
	}
	for links := range slices.Chunk(dangling(objects), linksPerKey) {
		var digests []byte
		for _, l := range links {
			digests = append(digests, l[:]...)
		}
		// The content names the key, so no survey overwrites what another has found.
		if _, err := r.kv.Put(ctx, fmt.Sprintf("%s%x", r.prefix+sparedKeys, sha256.Sum256(digests)), string(digests)); err != nil {
			return err
		}
	}
	_, err := r.kv.Put(ctx, r.prefix+surveyedKey, "true")
	return err
}

// each visits the keys under a prefix as they were at one revision, which is the latest if that is 0.
func (r *Record) each(ctx context.Context, prefix string, revision int64, visit func(*mvccpb.KeyValue) error) error {
	for from, end := prefix, clientv3.GetPrefixRangeEnd(prefix); ; {
		page, err := r.kv.Get(ctx, from, clientv3.WithRange(end), clientv3.WithRev(revision), clientv3.WithLimit(pageSize))
		if err != nil {
			return err
		}
		for _, kv := range page.Kvs {
			if err := visit(kv); err != nil {
				return err
			}
			from = string(kv.Key) + "\x00"
		}
		if !page.More {
			return nil
		}
		if revision == 0 {
			revision = page.Header.Revision
		}
	}
}
