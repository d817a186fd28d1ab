package authn

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apiserver/pkg/apis/apiserver"
	"k8s.io/apiserver/pkg/apis/apiserver/install"
	"k8s.io/apiserver/pkg/apis/apiserver/validation"
	"k8s.io/apiserver/pkg/authentication/cel"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"
	"k8s.io/apiserver/plugin/pkg/authenticator/token/oidc"

	"github.com/vestibule/vestibule/internal/codec/manifest"
)

// addConfiguration does not wait for the issuers. Each is asked for its keys until it answers.
func (u *Users) addConfiguration(ctx context.Context, path string) error {
	content, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	config, err := parseConfiguration(content)
	if err != nil {
		return err
	}
	compiler := cel.NewDefaultCompiler()
	if errs := validation.ValidateAuthenticationConfiguration(compiler, config, nil); len(errs) > 0 {
		return errs.ToAggregate()
	}
	u.anonymous = config.Anonymous
	for _, jwt := range config.JWT {
		options := oidc.Options{JWTAuthenticator: jwt, Compiler: compiler, SupportedSigningAlgs: oidc.AllValidSigningAlgorithms()}
		if authority := jwt.Issuer.CertificateAuthority; authority != "" {
			if options.CAContentProvider, err = dynamiccertificates.NewStaticCAContent("oidc", []byte(authority)); err != nil {
				return err
			}
		}
		issuer, err := oidc.New(ctx, options)
		if err != nil {
			return fmt.Errorf("issuer %s: %w", jwt.Issuer.URL, err)
		}
		u.tokens = append(u.tokens, issuer)
	}
	return nil
}

func parseConfiguration(content []byte) (*apiserver.AuthenticationConfiguration, error) {
	const want = "want an AuthenticationConfiguration of apiserver.config.k8s.io/v1"
	document, err := manifest.Document(bytes.NewReader(content))
	if err != nil {
		return nil, err
	}
	if document == nil {
		return nil, errors.New("the file is empty; " + want)
	}
	scheme := runtime.NewScheme()
	install.Install(scheme)
	decoded, err := runtime.Decode(serializer.NewCodecFactory(scheme, serializer.EnableStrict).UniversalDecoder(), document)
	if runtime.IsStrictDecodingError(err) {
		return nil, err
	}
	config, ok := decoded.(*apiserver.AuthenticationConfiguration)
	if err != nil || !ok {
		return nil, errors.Join(errors.New(want), err)
	}
	return config, nil
}
