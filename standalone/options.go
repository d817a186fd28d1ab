package standalone

import (
	"errors"
	"io/fs"
	"net"
	"slices"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	genericoptions "k8s.io/apiserver/pkg/server/options"
	"k8s.io/apiserver/pkg/storage/storagebackend"
	basecompatibility "k8s.io/component-base/compatibility"

	"github.com/vestibule/vestibule/options"
)

// Options configure one run of a standalone server. Make them with [NewOptions].
type Options struct {
	// DataDir holds the embedded etcd, the serving certificate and admin.kubeconfig.
	DataDir string
	// RestoreFrom names a file from GET /backup with which to fill DataDir, which must be empty.
	RestoreFrom string
	// TokenAuthFile names a CSV file of users: token, name, UID and optionally groups. It is read again when it changes.
	TokenAuthFile string
	// ClientCAFile names the authorities of client certificates. A common name is a user, and organizations are groups.
	ClientCAFile string
	// AuthenticationConfigFile names an AuthenticationConfiguration, which lists OIDC issuers.
	AuthenticationConfigFile string
	// Authenticator, if set, is asked about each request whose user the server does not know. Its users are
	// put in system:authenticated. For a TokenReview, it gets a request with only the header Authorization.
	Authenticator authenticator.Request

	// APIs are served besides the built-in groups.
	APIs []API
	// CRDs, if set, is a tree of YAML or JSON files. The CustomResourceDefinitions in them are created,
	// or their specs updated, before the server is ready. Hidden files and kustomizations are skipped.
	CRDs fs.FS

	// Admission takes an embedder's plugins and initializers.
	// ResourceQuota, LimitRanger, DefaultStorageClass and PodPreset are on by default.
	Admission *options.AdmissionOptions
	// Etcd starts an embedded etcd unless it lists servers.
	Etcd *genericoptions.EtcdOptions

	// The rest are upstream's options, with the flags and defaults that suit a server without a host.
	SecureServing *genericoptions.SecureServingOptions
	ServerRun     *genericoptions.ServerRunOptions
	Audit         *genericoptions.AuditOptions
	Features      *genericoptions.FeatureOptions

	used bool
}

// NewOptions returns the options of a server on 127.0.0.1:8443 that keeps its data in .vestibule.
func NewOptions(apis ...API) *Options {
	o := &Options{
		DataDir:       ".vestibule",
		APIs:          apis,
		Admission:     newAdmissionOptions(),
		Etcd:          genericoptions.NewEtcdOptions(storagebackend.NewDefaultConfig("/registry", nil)),
		SecureServing: genericoptions.NewSecureServingOptions(),
		ServerRun:     genericoptions.NewServerRunOptionsForComponent(basecompatibility.DefaultKubeComponent, newVersionRegistry()),
		Audit:         genericoptions.NewAuditOptions(),
		Features:      genericoptions.NewFeatureOptions(),
	}
	o.SecureServing.BindAddress, o.SecureServing.BindPort, o.SecureServing.Required = net.IPv4(127, 0, 0, 1), 8443, true
	o.SecureServing.HTTP2MaxStreamsPerConnection = 1000
	// Without a grace period, an open watch holds up the shutdown for a minute.
	o.ServerRun.ShutdownWatchTerminationGracePeriod = 2 * time.Second
	return o
}

// AddFlags adds the options' flags, those of admission too.
func (o *Options) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.DataDir, "data-dir", o.DataDir, "The directory for the embedded etcd, the serving certificate and admin.kubeconfig. One server uses it at a time.")
	flags.StringVar(&o.RestoreFrom, "restore-from", o.RestoreFrom, `A file from "kubectl get --raw /backup" with which to fill --data-dir, which must be empty.`)
	o.addUserFlags(flags)
	o.Admission.AddFlags(flags)

	upstream := pflag.NewFlagSet("", pflag.ContinueOnError)
	o.Etcd.AddFlags(upstream)
	o.SecureServing.AddFlags(upstream)
	o.ServerRun.AddUniversalFlags(upstream)
	o.Audit.AddFlags(upstream)
	o.Features.AddFlags(upstream)
	upstream.Lookup("etcd-servers").Usage += " If empty, an embedded etcd is used."
	upstream.Lookup("enable-garbage-collector").Usage = "Delete the objects whose owners are gone. It must be the same on every replica."
	upstream.Lookup("tls-cert-file").Usage = "A file with the certificate to serve, followed by its chain. If empty, a self-signed one is kept in --data-dir."
	inapplicable := []string{"cert-dir", "etcd-servers-overrides", "storage-media-type"}
	upstream.VisitAll(func(flag *pflag.Flag) {
		if !slices.Contains(inapplicable, flag.Name) {
			flags.AddFlag(flag)
		}
	})
}

// Validate returns everything that is wrong with the options. [Options.Start] calls it.
func (o *Options) Validate() []error {
	errs := slices.Concat(o.Admission.Validate(), o.ServerRun.Validate(), o.Audit.Validate(), o.Features.Validate())
	if o.SecureServing.Listener == nil {
		errs = append(errs, o.SecureServing.Validate()...)
	}
	errs = append(errs, o.validateEtcd()...)
	if o.DataDir == "" {
		errs = append(errs, errors.New("--data-dir must not be empty"))
	}
	for _, api := range o.APIs {
		if err := api.validate(); err != nil {
			errs = append(errs, err)
		}
	}
	return errs
}
