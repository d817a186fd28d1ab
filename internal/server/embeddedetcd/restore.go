package embeddedetcd

import (
	"encoding/binary"
	"errors"
	"iter"
	"os"
	"time"

	"go.etcd.io/bbolt"
	"go.etcd.io/etcd/client/pkg/v3/fileutil"
	"go.etcd.io/etcd/server/v3/lease"
	"go.etcd.io/etcd/server/v3/lease/leasepb"
	"go.etcd.io/etcd/server/v3/storage/datadir"
	"go.etcd.io/etcd/server/v3/storage/mvcc"
	"go.etcd.io/etcd/server/v3/storage/schema"
	"google.golang.org/protobuf/proto"
)

const (
	// bytesPerCommit bounds the memory that a restore takes.
	bytesPerCommit = 16 << 20
	// blindJump is more writes than a server makes in a week at full load.
	blindJump = 10_000_000_000
)

// Restore writes the entries of a snapshot at revision to a new database in dir, on which etcd can then start.
// Keys keep their revisions, and leases their ends. After an error, the caller removes dir.
//
// It writes the file itself, because etcd's API cannot set a revision, and etcd's backend ends the process if the disk is full.
func Restore(dir string, revision int64, entries iter.Seq2[Entry, error]) error {
	if err := os.MkdirAll(datadir.ToSnapDir(dir), fileutil.PrivateDirMode); err != nil {
		return err
	}
	db, err := bbolt.Open(datadir.ToBackendFileName(dir), fileutil.PrivateFileMode, &bbolt.Options{NoSync: true})
	if err != nil {
		return err
	}
	return errors.Join(fill(db, revision, entries), db.Sync(), db.Close(), syncDir(datadir.ToSnapDir(dir)), syncDir(datadir.ToMemberDir(dir)), syncDir(dir))
}

func fill(db *bbolt.DB, revision int64, entries iter.Seq2[Entry, error]) error {
	var (
		keys     = &batch{db: db, bucket: schema.Key.Name()}
		expiries = map[int64]time.Time{}
		sequence int64 // It tells apart the keys that one transaction wrote.
	)
	for entry, err := range entries {
		if err != nil {
			return err
		}
		if err := keys.add(revisionKey(entry.ModRevision, sequence), entry.KeyValue); err != nil {
			return err
		}
		sequence++
		if entry.Lease != int64(lease.NoLease) {
			expiries[entry.Lease] = entry.Expires
		}
	}
	leases := &batch{db: db, bucket: schema.Lease.Name()}
	for id, expires := range expiries {
		ttl := max(1, int64(time.Until(expires).Seconds()))
		if err := leases.add(binary.BigEndian.AppendUint64(nil, uint64(id)), &leasepb.Lease{ID: id, TTL: ttl}); err != nil {
			return err
		}
	}
	// etcd goes on from its last compaction if no key is newer, and refuses to watch from before that.
	first := revisionKey(firstRevision(revision, time.Now()), 0)
	meta := &batch{db: db, bucket: schema.Meta.Name(), pairs: []pair{{schema.ScheduledCompactKeyName, first}, {schema.FinishedCompactKeyName, first}}}
	return errors.Join(keys.commit(), leases.commit(), meta.commit())
}

// firstRevision is above every revision that a client can have seen: from the server of the snapshot, however long that
// ran on, and from an earlier restore. No server writes once a microsecond, so the clock outruns them all.
func firstRevision(snapshot int64, now time.Time) int64 {
	if now.UnixMicro() > snapshot {
		return now.UnixMicro()
	}
	return snapshot + blindJump // This clock is behind that of an earlier restore.
}

func revisionKey(main, sub int64) []byte {
	return mvcc.RevToBytes(mvcc.Revision{Main: main, Sub: sub}, mvcc.NewRevBytes())
}

type pair struct{ key, value []byte }

// batch gathers the writes to one bucket.
type batch struct {
	db     *bbolt.DB
	bucket []byte
	pairs  []pair
	size   int
}

func (b *batch) add(key []byte, message proto.Message) error {
	value, err := proto.Marshal(message)
	if err != nil {
		return err
	}
	b.pairs, b.size = append(b.pairs, pair{key, value}), b.size+len(value)
	if b.size < bytesPerCommit {
		return nil
	}
	return b.commit()
}

func (b *batch) commit() error {
	pairs := b.pairs
	b.pairs, b.size = nil, 0
	return b.db.Update(func(tx *bbolt.Tx) error {
		bucket, err := tx.CreateBucketIfNotExists(b.bucket)
		if err != nil {
			return err
		}
		bucket.FillPercent = 0.9 // As etcd fills it, so that a database which was within its limit still is.
		for _, p := range pairs {
			if err := bucket.Put(p.key, p.value); err != nil {
				return err
			}
		}
		return nil
	})
}
