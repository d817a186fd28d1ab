package embeddedetcd

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"go.etcd.io/etcd/client/pkg/v3/fileutil"
	"go.etcd.io/etcd/server/v3/storage/datadir"
)

// unfinished is a file that is in the data directory until etcd has been ready once.
// A first start that is cut short can leave a log that names no member, and etcd never becomes ready on that.
const unfinished = "first-start-unfinished"

// beginStart marks a first start, and discards what an unfinished one left. No client has written to that.
func beginStart(dir string) error {
	marker, member := filepath.Join(dir, unfinished), datadir.ToMemberDir(dir)
	if _, err := os.Stat(marker); err == nil {
		return os.RemoveAll(member)
	}
	if _, err := os.Stat(member); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := os.MkdirAll(dir, fileutil.PrivateDirMode); err != nil {
		return err
	}
	if err := os.WriteFile(marker, nil, fileutil.PrivateFileMode); err != nil {
		return err
	}
	return syncDir(dir)
}

// finishStart must succeed before the first write, so that no later start discards that.
func finishStart(dir string) error {
	if err := os.RemoveAll(filepath.Join(dir, unfinished)); err != nil {
		return err
	}
	return syncDir(dir)
}

func syncDir(dir string) error {
	f, err := fileutil.OpenDir(dir)
	if err != nil {
		return err
	}
	return errors.Join(fileutil.Fsync(f), f.Close())
}
