package datadir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"go.etcd.io/etcd/client/pkg/v3/fileutil"
)

// BeginRestore fails unless the directory is empty, or holds only an unfinished restore, which it discards.
// Until [Dir.FinishRestore], whatever the server writes is discarded too: by [Dir.Close], or after a crash by the next start.
func (d *Dir) BeginRestore() error {
	if _, err := d.discardRestore(); err != nil {
		return err
	}
	entries, err := os.ReadDir(d.path)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if name := entry.Name(); name != lockFile && name != "lost+found" { // A new volume has the second.
			return fmt.Errorf("the data directory %q is not empty: it holds %q; choose an empty --data-dir, or drop --restore-from to serve what this one has", d.path, name)
		}
	}
	d.restoring = true
	if err := os.WriteFile(d.Path(restoreMarker), nil, 0o600); err != nil {
		return err
	}
	return d.sync()
}

// FinishRestore must succeed before the server answers a write, so that no later start discards that.
func (d *Dir) FinishRestore() error {
	if !d.restoring {
		return nil
	}
	if err := d.unmark(); err != nil {
		return err
	}
	d.restoring = false
	return nil
}

// RefuseUnfinishedRestore discards what a killed restore has left, and then fails: an empty server is not what was asked for.
func (d *Dir) RefuseUnfinishedRestore() error {
	found, err := d.discardRestore()
	if err != nil || !found {
		return err
	}
	d.restoring = true
	return fmt.Errorf("a restore into the data directory %q did not finish, and what it wrote has been removed; start again with --restore-from", d.path)
}

// discardRestore removes only a server's own files, since a user may have added others after a crash.
func (d *Dir) discardRestore() (found bool, err error) {
	if _, err := os.Stat(d.Path(restoreMarker)); errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	entries, err := os.ReadDir(d.path)
	if err != nil {
		return true, err
	}
	for _, entry := range entries {
		if name := entry.Name(); slices.Contains([]string{Etcd, tokenFile, kubeconfigFile, certFile, keyFile}, name) || strings.HasPrefix(name, partialPrefix) {
			if err := os.RemoveAll(d.Path(name)); err != nil {
				return true, err
			}
		}
	}
	return true, d.unmark()
}

// unmark syncs first, so that the marker outlasts a power cut unless all that was done under it does.
func (d *Dir) unmark() error {
	if err := d.sync(); err != nil {
		return err
	}
	if err := os.Remove(d.Path(restoreMarker)); err != nil {
		return err
	}
	return d.sync()
}

func (d *Dir) sync() error {
	f, err := fileutil.OpenDir(d.path)
	if err != nil {
		return err
	}
	return errors.Join(fileutil.Fsync(f), f.Close())
}
