package standalone

import (
	"context"
	"errors"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	extensionsserver "k8s.io/apiextensions-apiserver/pkg/apiserver"
	"k8s.io/apiserver/pkg/server"
	genericoptions "k8s.io/apiserver/pkg/server/options"
	"k8s.io/apiserver/pkg/storage/storagebackend"

	"github.com/vestibule/vestibule/standalone/internal/collector"
)

// collectorPatience is how long the collector leaves the processor to a server that is starting.
// It cannot wait for good, since readiness may wait for a CRD whose objects have its finalizers.
const collectorPatience = 5 * time.Second

// addCollector has a server that is built, and not yet serving, collect garbage.
func (s *Server) addCollector(o *genericoptions.EtcdOptions, c *server.Config, built *extensionsserver.CustomResourceDefinitions, stores *collector.Stores) error {
	etcd, err := dialEtcd(o.StorageConfig.Transport)
	if err != nil {
		return err
	}
	s.closers = append(s.closers, etcd.Close)
	ctx, cancel := context.WithTimeout(context.Background(), probeTimeout)
	defer cancel()
	record, err := collector.OpenRecord(ctx, etcd, o.StorageConfig.Prefix, c.ResourceTransformers)
	if err != nil {
		return err
	}
	if !o.EnableGarbageCollection {
		return record.Suspend(ctx)
	}
	gc, err := collector.New(collector.Config{
		Loopback:    c.LoopbackClientConfig,
		Stores:      stores,
		Definitions: built.Informers.Apiextensions().V1().CustomResourceDefinitions(),
		Record:      record,
	})
	if err != nil {
		return err
	}
	serving := built.GenericAPIServer
	serving.Handler.NonGoRestfulMux.UnlistedHandleFunc(collector.SparedPath, gc.ServeSpared)
	// A hook's own context lasts until every watch has been ended, one by one.
	running, stop := context.WithCancel(context.Background())
	serving.RegisterDestroyFunc(stop)
	return errors.Join(
		serving.AddPostStartHook("start-garbage-collector", func(server.PostStartHookContext) error {
			go func() {
				starting, cancel := context.WithTimeout(running, collectorPatience)
				defer cancel()
				_ = awaitReady(starting, c.LoopbackClientConfig)
				gc.Run(running)
			}()
			return nil
		}),
		serving.AddPreShutdownHook("stop-garbage-collector", func() error {
			stop()
			return nil
		}),
	)
}

// dialEtcd returns a client for what no store can do. It connects at its first request.
func dialEtcd(config storagebackend.TransportConfig) (*clientv3.Client, error) {
	etcd := clientv3.Config{Endpoints: config.ServerList, Logger: zap.NewNop()}
	files := transport.TLSInfo{CertFile: config.CertFile, KeyFile: config.KeyFile, TrustedCAFile: config.TrustedCAFile}
	if !files.Empty() || files.TrustedCAFile != "" {
		var err error
		if etcd.TLS, err = files.ClientConfig(); err != nil {
			return nil, err
		}
	}
	return clientv3.New(etcd)
}
