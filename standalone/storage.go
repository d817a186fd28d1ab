package standalone

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strings"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	extensionsserver "k8s.io/apiextensions-apiserver/pkg/apiserver"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apiserver/pkg/server"
	genericoptions "k8s.io/apiserver/pkg/server/options"
	"k8s.io/apiserver/pkg/storage/storagebackend"
	"k8s.io/apiserver/pkg/storage/storagebackend/factory"

	"github.com/vestibule/vestibule/internal/server/apigroup"
)

const probeTimeout = 20 * time.Second

// storageFactory encodes each group in its own way. A group that it does not know holds custom resources.
type storageFactory struct {
	genericoptions.SimpleStorageFactory
	groups map[string]storagebackend.Config
}

func newStorageFactory(base storagebackend.Config, apis []API) (*storageFactory, error) {
	f := &storageFactory{groups: map[string]storagebackend.Config{}}
	f.StorageConfig = base
	f.StorageConfig.Codec = unstructured.UnstructuredJSONScheme

	definitions := API{Scheme: extensionsserver.Scheme, StorageVersion: apiextensionsv1.SchemeGroupVersion}
	for _, api := range append([]API{definitions}, apis...) {
		group := api.StorageVersion.Group
		if _, taken := f.groups[group]; taken {
			return nil, fmt.Errorf("the API group %q is served twice", group)
		}
		mediaType := runtime.ContentTypeJSON
		if apigroup.HasProtobuf(api.Scheme, group) {
			mediaType = runtime.ContentTypeProtobuf
		}
		codecs := serializer.NewCodecFactory(api.Scheme)
		format, _ := runtime.SerializerInfoForMediaType(codecs.SupportedMediaTypes(), mediaType)
		config := base
		config.EncodeVersioner = api.StorageVersion
		config.Codec = codecs.CodecForVersions(format.Serializer, codecs.UniversalDeserializer(), api.StorageVersion, runtime.InternalGroupVersioner)
		f.groups[group] = config
	}
	return f, nil
}

func (f *storageFactory) NewConfig(resource schema.GroupResource, _ runtime.Object) (*storagebackend.ConfigForResource, error) {
	if config, ok := f.groups[resource.Group]; ok {
		return config.ForResource(resource), nil
	}
	return f.StorageConfig.ForResource(resource), nil
}

// ResourcePrefix is part of the stored format. A CRD's group has a dot, so it cannot collide with a core resource.
func (*storageFactory) ResourcePrefix(resource schema.GroupResource) string {
	return path.Join(resource.Group, resource.Resource)
}

// bypassSocket has the stores call an embedded etcd directly.
func (s *Server) bypassSocket(o *genericoptions.EtcdOptions, c *server.Config) error {
	if s.etcd == nil {
		return nil
	}
	sizes, err := genericoptions.ParseWatchCacheSizes(o.WatchCacheSizes)
	if err != nil {
		return err
	}
	direct, err := s.etcd.NewStorage(c.RESTOptionsGetter, func(resource schema.GroupResource) bool {
		size, set := sizes[resource]
		return o.EnableWatchCache && (!set || size > 0)
	}, o.StorageConfig.CompactionInterval)
	if err != nil {
		return err
	}
	c.RESTOptionsGetter, s.closers = direct, append(s.closers, direct.Close)
	return nil
}

// probeEtcd fails if etcd does not answer. The first store would fail too, but
// it would not name the servers, and ctx could not end its wait of 20 seconds.
func probeEtcd(ctx context.Context, config storagebackend.Config) error {
	done := make(chan error, 1)
	go func() {
		prober, err := factory.CreateProber(config)
		if err == nil {
			ctx, cancel := context.WithTimeout(ctx, probeTimeout)
			defer cancel()
			err = errors.Join(prober.Probe(ctx), prober.Close())
		}
		done <- err
	}()
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case err := <-done:
		if err != nil {
			return fmt.Errorf("cannot use --etcd-servers=%s: %w", strings.Join(config.Transport.ServerList, ","), err)
		}
		return nil
	}
}
