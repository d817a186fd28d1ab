package command

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apiserver/pkg/server"
	genericoptions "k8s.io/apiserver/pkg/server/options"

	"github.com/vestibule/vestibule/internal/server/apigroup"
	"github.com/vestibule/vestibule/options"
	"github.com/vestibule/vestibule/standalone"
)

// aggregatedOptions configure a server that a host cluster proxies to, and that asks the host who may do what.
type aggregatedOptions struct {
	api         standalone.API
	serverRun   *genericoptions.ServerRunOptions
	recommended *genericoptions.RecommendedOptions
	admission   *options.AdmissionOptions
}

func newAggregatedOptions(api standalone.API) *aggregatedOptions {
	codec := serializer.NewCodecFactory(api.Scheme).LegacyCodec(api.StorageVersion)
	o := &aggregatedOptions{
		api:         api,
		serverRun:   genericoptions.NewServerRunOptions(),
		recommended: genericoptions.NewRecommendedOptions("/registry/"+api.StorageVersion.Group, codec),
	}
	o.admission, o.recommended.Admission = options.NewAdmissionOptions(), nil
	o.recommended.Etcd.StorageConfig.EncodeVersioner = api.StorageVersion
	// Without a grace period, an open watch holds up the shutdown for a minute.
	o.serverRun.ShutdownWatchTerminationGracePeriod = 2 * time.Second
	return o
}

func (o *aggregatedOptions) addFlags(flags *pflag.FlagSet) {
	o.serverRun.AddUniversalFlags(flags)
	o.recommended.AddFlags(flags)
	o.admission.AddFlags(flags)
}

func (o *aggregatedOptions) run(ctx context.Context) error {
	if err := o.serverRun.ComponentGlobalsRegistry.Set(); err != nil {
		return err
	}
	if err := errors.Join(slices.Concat(o.serverRun.Validate(), o.recommended.Validate(), o.admission.Validate())...); err != nil {
		return fmt.Errorf("%w\nTo run without a host cluster, add --%s", err, standaloneFlag)
	}
	if err := awaitHost(ctx, o.recommended.Authentication); errors.Is(err, context.Canceled) {
		return nil // A signal has ended the wait.
	} else if err != nil {
		return err
	}
	c, err := o.config()
	if err != nil {
		return err
	}
	s, err := c.Complete().New("sample-apiserver", server.NewEmptyDelegate())
	if err != nil {
		return err
	}
	storage, err := o.api.NewStorage(c.RESTOptionsGetter)
	if err != nil {
		return err
	}
	if err := s.InstallAPIGroup(apigroup.New(o.api.Scheme, o.api.StorageVersion.Group, storage)); err != nil {
		return err
	}
	return s.PrepareRun().RunWithContext(ctx)
}

func (o *aggregatedOptions) config() (*server.RecommendedConfig, error) {
	if err := o.recommended.SecureServing.MaybeDefaultWithSelfSignedCerts("localhost", nil, []net.IP{net.IPv4(127, 0, 0, 1)}); err != nil {
		return nil, fmt.Errorf("making a serving certificate: %w", err)
	}
	c := server.NewRecommendedConfig(serializer.NewCodecFactory(o.api.Scheme))
	apigroup.SetOpenAPI(&c.Config, "Vestibule sample", []*runtime.Scheme{o.api.Scheme}, o.api.OpenAPI)
	if err := o.serverRun.ApplyTo(&c.Config); err != nil {
		return nil, err
	}
	if err := o.recommended.ApplyTo(c); err != nil {
		return nil, err
	}
	return c, o.admission.ApplyTo(c)
}
