// Package authn authenticates the users of a standalone server.
package authn

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apiserver/pkg/apis/apiserver"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/group"
	"k8s.io/apiserver/pkg/authentication/request/anonymous"
	"k8s.io/apiserver/pkg/authentication/request/bearertoken"
	"k8s.io/apiserver/pkg/authentication/request/union"
	"k8s.io/apiserver/pkg/authentication/request/x509"
	"k8s.io/apiserver/pkg/authentication/token/tokenfile"
	tokenunion "k8s.io/apiserver/pkg/authentication/token/union"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"
)

// Tokens maps bearer tokens to their users.
type Tokens map[string]*user.DefaultInfo

// Sources say where users come from. Each is optional.
type Sources struct {
	TokenFile, ClientCAFile, ConfigFile string
	// Embedder is asked when no other source knows the user.
	Embedder authenticator.Request
}

// Users are the sources, once they are read.
type Users struct {
	tokens   []authenticator.Token
	clientCA *dynamiccertificates.DynamicFileCAContent
	embedder authenticator.Request
	// anonymous is nil unless the configuration file has that section.
	anonymous *apiserver.AnonymousAuthConfig
}

// Load reads the sources, and follows the token file and the issuers' keys until ctx ends.
func Load(ctx context.Context, s Sources) (*Users, error) {
	u := &Users{embedder: s.Embedder}
	var errs []error
	load := func(flag, path string, add func(context.Context, string) error) {
		if path == "" {
			return
		}
		if err := add(ctx, path); err != nil {
			errs = append(errs, fmt.Errorf("--%s %q: %w", flag, path, err))
		}
	}
	load("token-auth-file", s.TokenFile, u.addTokenFile)
	load("client-ca-file", s.ClientCAFile, u.addClientCA)
	load("authentication-config", s.ConfigFile, u.addConfiguration)
	return u, errors.Join(errs...)
}

// addClientCA leaves the reloading to the TLS server.
func (u *Users) addClientCA(_ context.Context, path string) (err error) {
	if u.clientCA, err = dynamiccertificates.NewDynamicCAContentFromFile("client-ca", path); err != nil {
		return fmt.Errorf("%w; want PEM certificates, in UTF-8 without a byte order mark", err)
	}
	if bytes.Contains(u.clientCA.CurrentCABundleContent(), []byte("\ufeff-----BEGIN")) {
		return errors.New("a byte order mark hides a certificate; save the file without one")
	}
	return nil
}

// AddAdministrator adds the user admin, whose token no other source can take over.
func (u *Users) AddAdministrator(token string) {
	u.tokens = slices.Insert(u.tokens, 0, authenticator.Token(tokenfile.New(Tokens{token: {Name: "admin", Groups: []string{user.SystemPrivilegedGroup}}})))
}

// ApplyTo has a server authenticate these users and service accounts. By default, a request without credentials
// is taken only at openPaths. The result is the authenticator without that allowance.
func (u *Users) ApplyTo(c *server.Config, accounts authenticator.Token, openPaths []string) (authenticator.Request, error) {
	var all []authenticator.Request
	if u.clientCA != nil {
		if err := c.Authentication.ApplyClientCert(u.clientCA, c.SecureServing); err != nil {
			return nil, err
		}
		all = append(all, x509.NewDynamic(u.clientCA.VerifyOptions, x509.CommonNameUserConversion))
	}
	all = append(all, bearertoken.New(tokenunion.New(append(slices.Clip(u.tokens), accounts)...)))
	if u.embedder != nil {
		all = append(all, u.embedder)
	}
	known := group.NewAuthenticatedGroupAdder(union.New(all...))

	open := u.anonymous
	if open == nil {
		open = &apiserver.AnonymousAuthConfig{Enabled: true}
		for _, path := range openPaths {
			open.Conditions = append(open.Conditions, apiserver.AnonymousAuthCondition{Path: path})
		}
	}
	c.Authentication.Authenticator = known
	if open.Enabled {
		c.Authentication.Authenticator = union.NewFailOnError(known, anonymous.NewAuthenticator(open.Conditions))
	}
	return known, nil
}
