package embeddedetcd

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.etcd.io/etcd/server/v3/storage/backend"
	"go.etcd.io/etcd/server/v3/storage/mvcc"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/klog/v2"
)

const (
	spaceInterval = 250 * time.Millisecond
	compactionKey = "vestibule_compaction"
	// smallGrowth is room for a deletion timestamp, a status or an initializer's verdict.
	smallGrowth = 32 << 10
)

// space keeps the database within its limit, in place of etcd's own quota. That one refuses every put, and
// so also compaction, and the updates with which a namespace, a CRD or an object with finalizers is deleted.
type space struct {
	etcd  *etcdserver.EtcdServer
	db    backend.Backend
	limit int64
	// full is set while the database is at its limit even without old versions.
	full atomic.Bool
	// snapshots counts the open ones, which need old versions.
	snapshots atomic.Int32

	// Only tend uses these.
	compacted  int64
	nextDefrag time.Time
}

// newSpace lifts the alarm of etcd's own quota, which a data directory keeps for ever.
func newSpace(ctx context.Context, etcd *etcdserver.EtcdServer, limit int64) (*space, error) {
	for _, alarm := range etcd.Alarms() {
		if alarm.Alarm != pb.AlarmType_NOSPACE {
			continue
		}
		if _, err := etcd.Alarm(ctx, &pb.AlarmRequest{Action: pb.AlarmRequest_DEACTIVATE, MemberID: alarm.MemberID, Alarm: alarm.Alarm}); err != nil {
			return nil, fmt.Errorf("lifting etcd's alarm: %w", err)
		}
	}
	return &space{etcd: etcd, db: etcd.Backend(), limit: limit}, nil
}

// CheckSpace returns an API error while the database is full.
func (s *Server) CheckSpace() error {
	if s.space.full.Load() {
		return s.space.errFull()
	}
	return nil
}

func (s *space) errFull() error {
	return &apierrors.StatusError{ErrStatus: metav1.Status{
		Status: metav1.StatusFailure, Code: http.StatusInsufficientStorage, Reason: "InsufficientStorage",
		Message: fmt.Sprintf("the embedded etcd is full, at %d MiB; delete objects to make room", s.limit>>20),
	}}
}

func (s *space) atLimit() bool { return s.db.SizeInUse() >= s.limit }

// admit returns nil if there is room for what the transaction puts.
func (s *space) admit(ctx context.Context, txn *pb.TxnRequest) error {
	for _, op := range txn.Success {
		put := op.GetRequestPut()
		if put == nil || !s.atLimit() {
			continue
		}
		// Old versions must not cost a client its write, so it waits to see what compaction frees.
		if err := wait.PollUntilContextCancel(ctx, spaceInterval/10, true, func(context.Context) (bool, error) {
			return s.full.Load() || !s.atLimit(), nil
		}); err != nil {
			return err
		}
		if !s.full.Load() {
			return nil
		}
		stored, err := s.etcd.Range(ctx, &pb.RangeRequest{Key: put.Key, Serializable: true})
		if err != nil {
			return err
		}
		caller, known := request.UserFrom(ctx)
		w := write{growth: len(put.Value), byServer: !known || caller.GetName() == user.APIServerUser}
		for _, kv := range stored.Kvs {
			w.isUpdate, w.growth = true, w.growth-len(kv.Value)
		}
		if !w.fits(s.db.SizeInUse(), s.limit) {
			return s.errFull()
		}
	}
	return nil
}

type write struct {
	growth             int
	isUpdate, byServer bool
}

// fits grants a reserve beyond the limit to the writes that it takes to start the server and to delete things.
func (w write) fits(used, limit int64) bool {
	if used < limit || w.growth <= 0 {
		return true
	}
	return used < limit+limit/8 && (w.byServer || w.isUpdate && w.growth <= smallGrowth)
}

// tend frees what it can once the database has reached its limit.
func (s *space) tend(ctx context.Context) {
	logger := klog.FromContext(ctx)
	full := s.atLimit()
	// No write waits for the compaction of a database that is known to be full, so a snapshot comes first.
	if full && (!s.full.Load() || s.snapshots.Load() == 0) {
		// One round proves nothing: writes go on as soon as there is room, and readers hold on to freed pages for a moment.
		settled := s.full.Load() || s.compacted == s.etcd.KV().Rev()
		if err := s.compact(ctx); err != nil && ctx.Err() == nil {
			logger.Error(err, "Cannot compact the embedded etcd")
		}
		full = settled && s.atLimit()
	}
	switch was := s.full.Swap(full); {
	case full && !was:
		logger.Error(s.errFull(), "The server is not ready")
	case was && !full:
		logger.Info("The embedded etcd has room again")
	}

	// Free pages are used again, so this only gives disk space back. It stops all requests while it copies what is in use.
	if size := s.db.Size(); size >= s.limit && s.db.SizeInUse() <= size/2 && time.Now().After(s.nextDefrag) {
		if err := s.etcd.Defragment(); err != nil {
			logger.Error(err, "Cannot defragment the embedded etcd")
			s.nextDefrag = time.Now().Add(10 * time.Minute)
		}
	}
}

// compact drops every version but the latest.
func (s *space) compact(ctx context.Context) error {
	if s.etcd.KV().Rev() > s.compacted {
		// A watch can resume at the compacted revision, but that event lacks the previous value, on which a watch cache
		// would fail again and again. So the event is one that nobody watches.
		marked, err := s.etcd.Put(ctx, &pb.PutRequest{Key: []byte(compactionKey)})
		if err != nil {
			return err
		}
		_, err = s.etcd.Compact(ctx, &pb.CompactionRequest{Revision: marked.Header.Revision, Physical: true})
		if err != nil && !errors.Is(err, mvcc.ErrCompacted) {
			return err
		}
		s.compacted = marked.Header.Revision
	}
	// A page counts as free only two commits after the one that let go of it.
	s.db.ForceCommit()
	s.db.ForceCommit()
	return nil
}
