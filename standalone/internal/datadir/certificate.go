package datadir

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"net"
	"os"
	"slices"
	"time"

	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

const (
	year                = 365 * 24 * time.Hour
	certificateLifetime = 10 * year
	renewBefore         = year
)

// Certificate returns a self-signed serving certificate for hosts, and its key, as PEM.
// The saved one is kept for as long as it fits.
func (d *Dir) Certificate(hosts []string) (cert, key []byte, err error) {
	certPath, keyPath := d.Path(certFile), d.Path(keyFile)
	// Whatever makes the saved pair unusable, the cure is a new one.
	cert, _ = os.ReadFile(certPath)
	key, _ = os.ReadFile(keyPath)
	if pair, err := tls.X509KeyPair(cert, key); err == nil && fits(pair.Leaf, hosts) {
		return cert, key, nil
	}
	if cert, key, err = selfSign(hosts); err != nil {
		return nil, nil, err
	}
	if err := writePrivate(keyPath, key); err != nil {
		return nil, nil, err
	}
	return cert, key, writePrivate(certPath, cert)
}

func fits(cert *x509.Certificate, hosts []string) bool {
	return time.Until(cert.NotAfter) > renewBefore &&
		!slices.ContainsFunc(hosts, func(host string) bool { return cert.VerifyHostname(host) != nil })
}

// selfSign uses ECDSA because client-go's generator makes RSA keys, which take a large part of a second.
func selfSign(hosts []string) (cert, key []byte, err error) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "vestibule"},
		NotBefore:             time.Now().Add(-time.Hour),
		NotAfter:              time.Now().Add(certificateLifetime),
		KeyUsage:              x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		BasicConstraintsValid: true,
		IsCA:                  true,
	}
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	if err != nil {
		return nil, nil, err
	}
	if cert, err = certutil.EncodeCertificates(&x509.Certificate{Raw: der}); err != nil {
		return nil, nil, err
	}
	key, err = keyutil.MarshalPrivateKeyToPEM(private)
	return cert, key, err
}
