package datadir

import (
	"errors"
	"os"
)

// Credentials are the files on which clients' kubeconfigs depend. Their JSON is part of a backup's format.
type Credentials struct {
	AdminToken  []byte `json:"adminToken"`
	ServingCert []byte `json:"servingCert"`
	ServingKey  []byte `json:"servingKey"`
}

// Credentials returns what [Dir.AdminToken] and [Dir.Certificate] have saved.
func (d *Dir) Credentials() (*Credentials, error) {
	token, tokenErr := os.ReadFile(d.Path(tokenFile))
	cert, certErr := os.ReadFile(d.Path(certFile))
	key, keyErr := os.ReadFile(d.Path(keyFile))
	return &Credentials{token, cert, key}, errors.Join(tokenErr, certErr, keyErr)
}

// SetCredentials saves those of another directory.
func (d *Dir) SetCredentials(c *Credentials) error {
	return errors.Join(writePrivate(d.Path(tokenFile), c.AdminToken), writePrivate(d.Path(certFile), c.ServingCert), writePrivate(d.Path(keyFile), c.ServingKey))
}
