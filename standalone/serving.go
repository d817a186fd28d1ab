package standalone

import (
	"crypto/rand"
	"fmt"
	"net"

	"k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"
	"k8s.io/client-go/rest"

	"github.com/vestibule/vestibule/standalone/internal/datadir"
)

// applyServing opens the port, sets the loopback client, and returns how others reach the server, without credentials.
func (o *Options) applyServing(c *server.Config, dir *datadir.Dir) (*rest.Config, error) {
	if err := o.SecureServing.ApplyTo(&c.SecureServing); err != nil {
		if o.SecureServing.Listener == nil {
			return nil, fmt.Errorf("%w; choose another --secure-port or --bind-address", err)
		}
		return nil, err
	}
	hosts := []string{"localhost", "127.0.0.1", "::1", server.LoopbackClientServerNameOverride}
	for _, ip := range []net.IP{o.SecureServing.BindAddress, o.ServerRun.AdvertiseAddress} {
		if ip != nil && !ip.IsUnspecified() {
			hosts = append(hosts, ip.String())
		}
	}
	if o.ServerRun.ExternalHost != "" {
		hosts = append(hosts, o.ServerRun.ExternalHost)
	}
	cert, key, err := dir.Certificate(hosts)
	if err != nil {
		return nil, fmt.Errorf("making a serving certificate: %w", err)
	}
	own, err := dynamiccertificates.NewStaticSNICertKeyContent("self-signed", cert, key, server.LoopbackClientServerNameOverride)
	if err != nil {
		return nil, err
	}
	serving := c.SecureServing
	onlyOwn := serving.Cert == nil && len(serving.SNICerts) == 0
	serving.SNICerts = append([]dynamiccertificates.SNICertKeyContentProvider{own}, serving.SNICerts...)
	if serving.Cert == nil {
		serving.Cert = own
	}
	if c.LoopbackClientConfig, err = serving.NewLoopbackClientConfig(rand.Text(), cert); err != nil {
		return nil, err
	}
	c.LoopbackClientConfig.DisableCompression = true

	client := rest.AnonymousClientConfig(c.LoopbackClientConfig)
	if onlyOwn { // Otherwise the name picks our certificate from among the administrator's.
		client.ServerName = ""
	}
	return client, nil
}
