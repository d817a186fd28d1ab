package cluster

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"net"
	"os"
	"path/filepath"
	"time"

	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// CA is a certificate authority that keeps its files in one folder.
type CA struct {
	// PEM is its certificate, as a caBundle wants it. File holds the same.
	PEM  []byte
	File string

	cert *x509.Certificate
	key  *ecdsa.PrivateKey
}

// KeyPair is a certificate with its key, in files and in memory.
type KeyPair struct {
	CertFile, KeyFile string
	TLS               tls.Certificate
}

// NewCA makes an authority, and writes its certificate to dir/name.crt.
func NewCA(dir, name string) (*CA, error) {
	ca := &CA{File: filepath.Join(dir, name+".crt")}
	var err error
	if ca.key, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader); err != nil {
		return nil, err
	}
	if ca.cert, err = cert.NewSelfSignedCACert(cert.Config{CommonName: name}, ca.key); err != nil {
		return nil, err
	}
	if ca.PEM, err = cert.EncodeCertificates(ca.cert); err != nil {
		return nil, err
	}
	return ca, os.WriteFile(ca.File, ca.PEM, 0o600)
}

// Serving issues a certificate for localhost, its addresses and any further names. The aggregator
// expects the name SERVICE.NAMESPACE.svc.
func (ca *CA) Serving(name string, dnsNames ...string) (*KeyPair, error) {
	return ca.issue(&x509.Certificate{
		Subject:     pkix.Name{CommonName: name},
		DNSNames:    append([]string{"localhost"}, dnsNames...),
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	})
}

// Client issues a certificate for a user.
func (ca *CA) Client(name string, groups ...string) (*KeyPair, error) {
	return ca.issue(&x509.Certificate{
		Subject:     pkix.Name{CommonName: name, Organization: groups},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	})
}

func (ca *CA) issue(template *x509.Certificate) (*KeyPair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), ca.cert.NotAfter
	template.KeyUsage = x509.KeyUsageDigitalSignature
	der, err := x509.CreateCertificate(rand.Reader, template, ca.cert, key.Public(), ca.key)
	if err != nil {
		return nil, err
	}
	certPEM, err := cert.EncodeCertificates(&x509.Certificate{Raw: der})
	if err != nil {
		return nil, err
	}
	keyPEM, err := keyutil.MarshalPrivateKeyToPEM(key)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(filepath.Dir(ca.File), "cert-")
	if err != nil {
		return nil, err
	}
	pair := &KeyPair{
		CertFile: filepath.Join(dir, "tls.crt"),
		KeyFile:  filepath.Join(dir, "tls.key"),
		TLS:      tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key},
	}
	return pair, errors.Join(os.WriteFile(pair.CertFile, certPEM, 0o600), os.WriteFile(pair.KeyFile, keyPEM, 0o600))
}
