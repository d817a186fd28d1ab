package embeddedetcd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/server/v3/lease"
	"go.etcd.io/etcd/server/v3/storage/mvcc"
)

// keysPerRead bounds how long a snapshot holds the index, for which writes wait.
const keysPerRead = 10_000

// Entry is a key of a snapshot.
type Entry struct {
	*mvccpb.KeyValue
	// Expires is when the key's lease ends, if it has one.
	Expires time.Time
}

// Snapshot is every key as it was at one revision. Unlike etcd's own snapshot, a copy of the database file, it has no old
// versions, which may be deleted secrets or values from before encryption, and its reader holds up no defragmentation.
type Snapshot struct {
	Revision int64
	server   *Server
}

// Snapshot returns the present state. Until it is closed, compaction waits, unless writes would have to wait for that.
func (s *Server) Snapshot() *Snapshot {
	s.space.snapshots.Add(1)
	return &Snapshot{s.etcd.Server.KV().Rev(), s}
}

// Close lets compaction go on.
func (s *Snapshot) Close() { s.server.space.snapshots.Add(-1) }

// Entries yields the keys in the order of their last writes, in which [Restore] packs them best. An error ends them.
func (s *Snapshot) Entries(ctx context.Context) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		keys, err := s.keys(ctx)
		if err != nil {
			yield(Entry{}, err)
			return
		}
		expiries := map[int64]time.Time{int64(lease.NoLease): {}}
		for _, key := range keys {
			entry, err := s.entry(ctx, key.Key, expiries)
			if !yield(entry, err) || err != nil {
				return
			}
		}
	}
}

func (s *Snapshot) keys(ctx context.Context) ([]*mvccpb.KeyValue, error) {
	var keys []*mvccpb.KeyValue
	for from := []byte{0}; ; {
		page, err := s.read(ctx, from, []byte{}, mvcc.RangeOptions{Limit: keysPerRead, FastKeysOnly: true})
		if err != nil {
			return nil, err
		}
		if len(page) == 0 {
			slices.SortFunc(keys, func(a, b *mvccpb.KeyValue) int { return cmp.Compare(a.ModRevision, b.ModRevision) })
			return keys, nil
		}
		keys, from = append(keys, page...), slices.Concat(page[len(page)-1].Key, []byte{0})
	}
}

func (s *Snapshot) entry(ctx context.Context, key []byte, expiries map[int64]time.Time) (Entry, error) {
	found, err := s.read(ctx, key, nil, mvcc.RangeOptions{})
	if err != nil {
		return Entry{}, err
	}
	kv := found[0]
	if _, known := expiries[kv.Lease]; !known {
		left, err := call(ctx, s.server, s.server.etcd.Server.LeaseTimeToLive, &pb.LeaseTimeToLiveRequest{ID: kv.Lease})
		if err != nil && !errors.Is(err, lease.ErrLeaseNotFound) { // One that has ended since has no time left.
			return Entry{}, fmt.Errorf("reading the lease of %q: %w", key, err)
		}
		expiries[kv.Lease] = time.Now().Add(time.Duration(left.GetTTL()) * time.Second)
	}
	return Entry{kv, expiries[kv.Lease]}, nil
}

func (s *Snapshot) read(ctx context.Context, key, end []byte, options mvcc.RangeOptions) ([]*mvccpb.KeyValue, error) {
	options.Rev = s.Revision
	result, err := call(ctx, s.server, func(ctx context.Context, options *mvcc.RangeOptions) (*mvcc.RangeResult, error) {
		return s.server.etcd.Server.KV().Range(ctx, key, end, *options)
	}, &options)
	if errors.Is(err, mvcc.ErrCompacted) {
		return nil, fmt.Errorf("the embedded etcd reached its limit, and dropped revision %d to make room for writes: %w", s.Revision, err)
	} else if err != nil {
		return nil, err
	}
	return result.KVs, nil
}
