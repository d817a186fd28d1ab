package backup

import (
	"context"
	"os"

	"k8s.io/apiserver/pkg/storage/value"
	"k8s.io/klog/v2"

	"github.com/vestibule/vestibule/internal/server/embeddedetcd"
	"github.com/vestibule/vestibule/standalone/internal/datadir"
)

// Restore fills a data directory, in which a restore has begun, from a backup. Encryption is nil if the server has none.
func Restore(ctx context.Context, path string, dir *datadir.Dir, encryption value.ResourceTransformers) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	// Closing ends a read that waits on a pipe, too.
	defer context.AfterFunc(ctx, func() { _ = file.Close() })()

	r, err := newReader(file)
	if err != nil {
		return err
	}
	logger := klog.FromContext(ctx)
	logger.Info("Restoring a backup", "file", path, "taken", r.header.Taken, "revision", r.header.Revision)
	if err := embeddedetcd.Restore(dir.Path(datadir.Etcd), r.header.Revision, r.entries); err != nil {
		return err
	}
	// This follows the checksum, so that a damaged file is not taken for a wrong key.
	credentials, err := unseal(ctx, r.header.Credentials, encryption)
	if err != nil {
		return err
	}
	if credentials == nil {
		logger.Info("The backup's server did not encrypt secrets, so it left out its certificate and admin token; clients need the new admin.kubeconfig")
		return nil
	}
	return dir.SetCredentials(credentials)
}
