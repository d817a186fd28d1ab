package embeddedetcd

import (
	"context"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/kubernetes"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3rpc"
	"go.etcd.io/etcd/server/v3/proxy/grpcproxy/adapter"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"k8s.io/apimachinery/pkg/util/wait"
)

// newClient returns a client whose reads, transactions and watches are function calls. They take the same way
// through raft and the log as those from the socket, which carries the rest: leases, status and streamed ranges.
func (s *Server) newClient() (*kubernetes.Client, error) {
	client, err := kubernetes.New(clientv3.Config{Endpoints: []string{s.URL()}, Logger: zap.NewNop()})
	if err != nil {
		return nil, err
	}
	client.KV = clientv3.NewKVFromKVClient(directKV{clientv3.RetryKVClient(client.Client), s}, client.Client)
	_ = client.Watcher.Close() // It has no stream yet.
	client.Watcher = clientv3.NewWatchFromWatchClient(adapter.WatchServerToWatchClient(v3rpc.NewWatchServer(s.etcd.Server)), client.Client)
	return client, nil
}

type directKV struct {
	pb.KVClient
	server *Server
}

// Range must stay linearizable, although there is one member: etcd sends a write to watchers before a serializable read can see it.
func (d directKV) Range(ctx context.Context, request *pb.RangeRequest, _ ...grpc.CallOption) (*pb.RangeResponse, error) {
	return call(ctx, d.server, d.server.kv.Range, request)
}

func (d directKV) Txn(ctx context.Context, request *pb.TxnRequest, _ ...grpc.CallOption) (*pb.TxnResponse, error) {
	return call(ctx, d.server, func(ctx context.Context, request *pb.TxnRequest) (*pb.TxnResponse, error) {
		if err := d.server.space.admit(ctx, request); err != nil {
			return nil, err
		}
		return d.server.kv.Txn(ctx, request)
	}, request)
}

// Compact waits for the open snapshots.
func (d directKV) Compact(ctx context.Context, request *pb.CompactionRequest, options ...grpc.CallOption) (*pb.CompactionResponse, error) {
	if err := wait.PollUntilContextCancel(ctx, spaceInterval, true, func(context.Context) (bool, error) {
		return d.server.space.snapshots.Load() == 0, nil
	}); err != nil {
		return nil, err
	}
	return d.KVClient.Compact(ctx, request, options...)
}

// call keeps etcd's database open for as long as the method runs.
func call[Request, Response any](ctx context.Context, s *Server, method func(context.Context, *Request) (*Response, error), request *Request) (*Response, error) {
	s.calls.RLock()
	defer s.calls.RUnlock()
	if s.closed {
		return nil, rpctypes.ErrGRPCStopped
	}
	response, err := method(ctx, request)
	if err != nil && ctx.Err() != nil {
		return nil, ctx.Err() // As a remote client reports it.
	}
	return response, err
}
