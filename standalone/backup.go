package standalone

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/options/encryptionconfig"
	"k8s.io/apiserver/pkg/storage/value"

	"github.com/vestibule/vestibule/standalone/internal/backup"
	"github.com/vestibule/vestibule/standalone/internal/datadir"
)

// restore fills the directory from the backup that the options name, if any. [Server.addBackup] makes that final.
func (o *Options) restore(ctx context.Context, dir *datadir.Dir) error {
	if o.RestoreFrom == "" {
		return dir.RefuseUnfinishedRestore()
	}
	err := o.restoreInto(ctx, dir)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	} else if err != nil {
		return fmt.Errorf("cannot restore from %q: %w", o.RestoreFrom, err)
	}
	return nil
}

func (o *Options) restoreInto(ctx context.Context, dir *datadir.Dir) error {
	if err := dir.BeginRestore(); err != nil {
		return err
	}
	ctx, disconnect := context.WithCancel(ctx) // from a KMS plugin
	defer disconnect()
	var encryption value.ResourceTransformers
	if path := o.Etcd.EncryptionProviderConfigFilepath; path != "" {
		config, err := encryptionconfig.LoadEncryptionConfig(ctx, path, false, "")
		if err != nil {
			return err
		}
		encryption = encryptionconfig.StaticTransformers(config.Transformers)
	}
	return backup.Restore(ctx, o.RestoreFrom, dir, encryption)
}

// exemptBackup frees a backup from the request timeout.
func exemptBackup(c *server.Config) {
	others := c.LongRunningFunc
	c.LongRunningFunc = func(r *http.Request, info *request.RequestInfo) bool {
		return info.Path == backup.Path || others(r, info)
	}
}

// addBackup serves backups. It is the last step before the server runs, and so makes a restore final:
// a start that fails sooner, on a port that is taken for example, leaves the directory empty for the same command to be run again.
func (s *Server) addBackup(generic *server.GenericAPIServer, c *server.Config, dir *datadir.Dir) error {
	credentials, err := dir.Credentials()
	if err != nil {
		return err
	}
	generic.Handler.NonGoRestfulMux.Handle(backup.Path, &backup.Handler{
		Etcd: s.etcd, Credentials: credentials, Encryption: c.ResourceTransformers, Serializer: c.Serializer, Stopping: c.DrainedNotify(),
	})
	return dir.FinishRestore()
}

// validateEtcd checks the flags of storage, most of which apply to the embedded etcd too.
func (o *Options) validateEtcd() []error {
	etcd := *o.Etcd
	if transport := &etcd.StorageConfig.Transport; len(transport.ServerList) == 0 {
		transport.ServerList = []string{"embedded"}
	} else if o.RestoreFrom != "" {
		return append(etcd.Validate(), errors.New(`--restore-from fills the embedded etcd, so it cannot go with --etcd-servers; restore that with "etcdutl snapshot restore"`))
	}
	return etcd.Validate()
}
