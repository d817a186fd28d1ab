// Package datadir keeps what a standalone server stores outside etcd: its lock, certificate and administrator's credentials.
package datadir

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"go.etcd.io/etcd/client/pkg/v3/fileutil"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// Etcd is the directory of the embedded etcd.
const Etcd = "etcd"

const (
	lockFile       = "lock"
	tokenFile      = "admin.token"
	kubeconfigFile = "admin.kubeconfig"
	certFile       = "serving.crt"
	keyFile        = "serving.key"
	restoreMarker  = "restore-unfinished"
	// partialPrefix starts the name of a file that is being written.
	partialPrefix = ".new-"
)

// Dir is a data directory that this server alone holds.
type Dir struct {
	path string
	lock *fileutil.LockedFile
	// restoring is set while Close is to leave the directory empty.
	restoring bool
}

// Open makes the directory if need be, and locks it. It never waits for the lock.
func Open(path string) (*Dir, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, fmt.Errorf("cannot use the data directory %q: %w", path, err)
	}
	lock, err := tryLock(filepath.Join(path, lockFile))
	if errors.Is(err, fileutil.ErrLocked) {
		return nil, fmt.Errorf("the data directory %q is in use by another server; stop that one, or choose another --data-dir", path)
	} else if err != nil {
		return nil, fmt.Errorf("cannot use the data directory %q: %w", path, err)
	}
	return &Dir{path: path, lock: lock}, nil
}

func tryLock(path string) (*fileutil.LockedFile, error) {
	lock, err := fileutil.TryLockFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	// A restore that fails removes the file, and a lock on a removed file keeps nobody out.
	held, _ := lock.Stat()
	if named, _ := os.Stat(path); !os.SameFile(held, named) {
		return nil, errors.Join(fileutil.ErrLocked, lock.Close())
	}
	return lock, nil
}

// Close lets another server use the directory. It discards a restore that is not finished.
func (d *Dir) Close() error {
	if !d.restoring {
		return d.lock.Close()
	}
	_, err := d.discardRestore()
	return errors.Join(err, os.Remove(d.Path(lockFile)), d.lock.Close())
}

// Path returns the absolute path of a file in the directory.
func (d *Dir) Path(name string) string { return filepath.Join(d.path, name) }

// AdminToken returns the administrator's bearer token, which is made on first use.
func (d *Dir) AdminToken() (string, error) {
	path := d.Path(tokenFile)
	saved, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	if token := strings.TrimSpace(string(saved)); token != "" {
		return token, nil
	}
	token := rand.Text()
	return token, writePrivate(path, []byte(token+"\n"))
}

// WriteKubeconfig saves the administrator's client configuration, and returns its path.
func (d *Dir) WriteKubeconfig(admin *rest.Config) (string, error) {
	const name = "vestibule"
	content, err := clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: admin.Host, CertificateAuthorityData: admin.CAData, TLSServerName: admin.ServerName}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"admin": {Token: admin.BearerToken}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: "admin"}},
		CurrentContext: name,
	})
	if err != nil {
		return "", err
	}
	path := d.Path(kubeconfigFile)
	return path, writePrivate(path, content)
}

// writePrivate replaces a file with one of mode 0600, so that no reader ever sees a part of it.
func writePrivate(path string, content []byte) error {
	file, err := os.CreateTemp(filepath.Dir(path), partialPrefix)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return os.Rename(file.Name(), path)
}
