package standalone_test

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/rest"

	"github.com/vestibule/vestibule/internal/testkit"
	"github.com/vestibule/vestibule/standalone"
	"github.com/vestibule/vestibule/test/internal/cluster"
	"github.com/vestibule/vestibule/vestibuletest"
)

// startIssuer runs an OIDC issuer. It returns a configuration that trusts it, and a function that signs its tokens.
func startIssuer(t *testing.T) (config string, sign func(audience string, lifetime time.Duration) string) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	testkit.Must(t, err)
	issuer := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json") // One document serves as both the description and the keys.
		_, _ = fmt.Fprintf(w, `{"issuer": "https://%s", "jwks_uri": "https://%[1]s/keys", "keys": [{"kty": "RSA", "e": "AQAB", "n": %q}]}`,
			r.Host, base64.RawURLEncoding.EncodeToString(key.N.Bytes()))
	}))
	t.Cleanup(issuer.Close)
	config = fmt.Sprintf(`# As an editor on Windows saves it.
---
apiVersion: apiserver.config.k8s.io/v1
kind: AuthenticationConfiguration
jwt:
- issuer: {url: %q, audiences: [kubectl], certificateAuthority: %q}
  claimMappings: {username: {claim: sub, prefix: "oidc:"}, groups: {claim: teams, prefix: "oidc:"}}
`, issuer.URL, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: issuer.Certificate().Raw}))
	return "\ufeff" + strings.ReplaceAll(config, "\n", "\r\n"), func(audience string, lifetime time.Duration) string {
		token, err := jwt.NewWithClaims(jwt.SigningMethodRS256, jwt.MapClaims{
			"iss": issuer.URL, "aud": audience, "exp": time.Now().Add(lifetime).Unix(), "sub": "olga", "teams": []string{"dev"},
		}).SignedString(key)
		testkit.Must(t, err)
		return token
	}
}

func TestSourcesOfUsers(t *testing.T) {
	t.Parallel()
	trusted, err := cluster.NewCA(t.TempDir(), "trusted")
	testkit.Must(t, err)
	issuerConfig, sign := startIssuer(t)
	o := standalone.NewOptions()
	o.DataDir, o.ClientCAFile = t.TempDir(), trusted.File
	o.TokenAuthFile, o.AuthenticationConfigFile = writeFile(t, "first,fay,1\n"), writeFile(t, issuerConfig)
	o.Authenticator = authenticator.RequestFunc(func(r *http.Request) (*authenticator.Response, bool, error) {
		if r.Header.Get("Authorization") != "Bearer embedded" {
			return nil, false, nil
		}
		return &authenticator.Response{User: &user.DefaultInfo{Name: "emma"}}, true, nil
	})
	o.SecureServing.Listener, err = net.Listen("tcp", "127.0.0.1:0")
	testkit.Must(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	s, err := o.Start(ctx)
	testkit.Must(t, err)
	t.Cleanup(func() { testkit.Must(t, s.Wait()) })

	root := newClient(s.AdminConfig())
	bearer := func(token string) client { return withToken(s.AdminConfig(), token) }
	awaitUser := func(t *testing.T, c client, nameAndGroups ...string) {
		t.Helper()
		testkit.Eventually(t, func() error {
			got, err := whoami(t, c)
			if err == nil {
				testkit.Equal(t, "name and groups", append(nameAndGroups, user.AllAuthenticated), append([]string{got.Username}, got.Groups...))
			}
			return err
		})
	}

	t.Run("client certificate", func(t *testing.T) {
		signedBy := func(ca *cluster.CA) client {
			pair, err := ca.Client("carl", "ops")
			testkit.Must(t, err)
			config := rest.AnonymousClientConfig(s.AdminConfig())
			config.CertFile, config.KeyFile = pair.CertFile, pair.KeyFile
			return newClient(config)
		}
		awaitUser(t, signedBy(trusted), "carl", "ops")
		namesake, err := cluster.NewCA(t.TempDir(), "trusted")
		testkit.Must(t, err)
		wantUnknown(t, signedBy(namesake))
	})
	t.Run("OIDC", func(t *testing.T) {
		awaitUser(t, bearer(sign("kubectl", time.Hour)), "oidc:olga", "oidc:dev")
		testkit.Equal(t, "the review", "oidc:olga", root.reviewed(t, sign("kubectl", time.Hour)))
		wantUnknown(t, bearer(sign("other", time.Hour)))
		wantUnknown(t, bearer(sign("kubectl", -time.Hour)))
	})
	t.Run("embedder", func(t *testing.T) {
		awaitUser(t, bearer("embedded"), "emma")
		testkit.Equal(t, "the review", "emma", root.reviewed(t, "embedded"))
		wantUnknown(t, bearer("other"))
		wantUnknown(t, bearer(""))
	})
	t.Run("token file", func(t *testing.T) {
		awaitUser(t, bearer("first"), "fay")
		testkit.Must(t, os.WriteFile(o.TokenAuthFile, []byte("second,sam,2,dev\n"), 0o600))
		awaitUser(t, bearer("second"), "sam", "dev")
		wantUnknown(t, bearer("first"))
		awaitUser(t, root, "admin", user.SystemPrivilegedGroup)
	})
}

func TestBadSourcesOfUsersStopTheStart(t *testing.T) {
	t.Parallel()
	ca, err := cluster.NewCA(t.TempDir(), "ca")
	testkit.Must(t, err)
	const header = "apiVersion: apiserver.config.k8s.io/v1\nkind: AuthenticationConfiguration\n"
	for _, row := range []struct{ flag, content, want string }{
		{"--client-ca-file", "text", "want PEM certificates"},
		{"--client-ca-file", "\ufeff" + string(ca.PEM), "byte order mark"},
		{"--client-ca-file", "\ufeff" + string(ca.PEM) + string(ca.PEM), "byte order mark"},
		{"--authentication-config", "# nothing\n", "the file is empty"},
		{"--authentication-config", "{apiVersion: v1, kind: ConfigMap}", "want an AuthenticationConfiguration"},
		{"--authentication-config", header + "jwts: []", `unknown field "jwts"`},
		{"--authentication-config", header + `jwt: [{issuer: {url: "http://127.0.0.1"}}]`, "jwt[0].issuer.url"},
	} {
		s, err := vestibuletest.New(vestibuletest.Config{Args: []string{row.flag, writeFile(t, row.content)}})
		if err == nil {
			t.Fatalf("the server started with %q; stopping it gave %v", row.content, s.Stop())
		}
		if !strings.Contains(err.Error(), row.flag) || !strings.Contains(err.Error(), row.want) {
			t.Errorf("got %v, want %s and %q", err, row.flag, row.want)
		}
	}
}
