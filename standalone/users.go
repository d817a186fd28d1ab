package standalone

import (
	"context"

	"github.com/spf13/pflag"
	"k8s.io/apiserver/pkg/server"

	"github.com/vestibule/vestibule/standalone/internal/authn"
	"github.com/vestibule/vestibule/standalone/internal/serviceaccount"
)

func (o *Options) addUserFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.TokenAuthFile, "token-auth-file", o.TokenAuthFile,
		`A CSV file of users, one on each line: token,name,uid,"group1,group2". It is read again when it changes.`)
	flags.StringVar(&o.ClientCAFile, "client-ca-file", o.ClientCAFile,
		"A PEM file with the authorities of client certificates. A certificate's common name is its user, and its organizations are the groups. It is read again when it changes.")
	flags.StringVar(&o.AuthenticationConfigFile, "authentication-config", o.AuthenticationConfigFile,
		"A file with an AuthenticationConfiguration, as kube-apiserver takes it, which lists OIDC issuers. It is read at start-up.")
}

func (o *Options) loadUsers(ctx context.Context) (*authn.Users, error) {
	return authn.Load(ctx, authn.Sources{TokenFile: o.TokenAuthFile, ClientCAFile: o.ClientCAFile, ConfigFile: o.AuthenticationConfigFile, Embedder: o.Authenticator})
}

func (s *Server) openSigningKey(tokens *serviceaccount.Tokens, c *server.Config) error {
	destroy, err := tokens.Open(c)
	if err != nil {
		return err
	}
	s.closers = append(s.closers, func() error {
		destroy()
		return nil
	})
	return nil
}
