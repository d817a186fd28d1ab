// Package serviceaccount issues and checks the tokens of service accounts.
package serviceaccount

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/golang-jwt/jwt/v5"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	upstream "k8s.io/apiserver/pkg/authentication/serviceaccount"
	credential "k8s.io/apiserver/pkg/authentication/token/jwt"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/klog/v2"

	"github.com/vestibule/vestibule/initialization"
)

const (
	// Audience is the server's name in tokens, as their issuer too. It is no address, so tokens outlive a move.
	Audience = "vestibule"
	// leeway allows for the clocks of replicas. As in Kubernetes, it is also how long a token lasts once its account's deletion has begun.
	leeway = time.Minute
	// reencryptEvery is how soon the signing key follows an encryption configuration that was reloaded.
	reencryptEvery = 10 * time.Second
)

// claims have the layout of Kubernetes' own.
type claims struct {
	jwt.RegisteredClaims
	Kubernetes binding `json:"kubernetes.io"`
}

// binding names the objects that a token ends with.
type binding struct {
	Namespace string     `json:"namespace"`
	Account   reference  `json:"serviceaccount"`
	Secret    *reference `json:"secret,omitempty"`
}

type reference struct {
	Name string    `json:"name"`
	UID  types.UID `json:"uid"`
}

// Tokens is both the subresource serviceaccounts/token and the authenticator of what that issues.
// It works once it is opened, and installed after secrets and service accounts.
type Tokens struct {
	key               signingKey
	accounts, secrets objects
}

// Open connects to the signing key's storage. Call it before anything wraps the config's storage, and call destroy when the server has stopped.
func (t *Tokens) Open(c *server.Config) (destroy func(), err error) {
	// Rewriting every secret, as a rotation of the encryption key does, would not reach the signing key.
	reencrypt := func(ctx context.Context) {
		limited, cancel := context.WithTimeout(ctx, reencryptEvery)
		defer cancel()
		if _, err := t.key.load(limited, false); err != nil && ctx.Err() == nil {
			klog.FromContext(ctx).Error(err, "Service account tokens may not work")
		}
	}
	if err := c.AddPostStartHook("standalone-signing-key", func(ctx server.PostStartHookContext) error {
		reencrypt(ctx)
		go func() {
			_ = wait.PollUntilContextCancel(ctx, reencryptEvery, false, func(ctx context.Context) (bool, error) { // It ends only with the server.
				reencrypt(ctx)
				return false, nil
			})
		}()
		return nil
	}); err != nil {
		return nil, err
	}
	return t.key.open(c.RESTOptionsGetter)
}

// AuthenticateToken implements authenticator.Token. It remembers nothing, so a deletion counts at once and on every replica.
func (t *Tokens) AuthenticateToken(ctx context.Context, token string) (*authenticator.Response, bool, error) {
	var unverified jwt.RegisteredClaims
	if _, _, err := jwt.NewParser().ParseUnverified(token, &unverified); err != nil || unverified.Issuer != Audience {
		return nil, false, nil
	}
	key, err := t.key.get(ctx, false)
	if err != nil {
		return nil, false, err
	}
	if key == nil {
		return nil, false, errors.New("this server has issued no service account token")
	}
	var c claims
	if _, err := jwt.ParseWithClaims(token, &c, func(*jwt.Token) (any, error) { return &key.PublicKey, nil },
		jwt.WithValidMethods([]string{jwt.SigningMethodES256.Alg()}), jwt.WithExpirationRequired(), jwt.WithLeeway(leeway),
	); err != nil {
		return nil, false, fmt.Errorf("service account token: %w", err)
	}

	wanted, ok := authenticator.AudiencesFrom(ctx)
	if !ok {
		wanted = authenticator.Audiences{Audience}
	}
	audiences := wanted.Intersect(authenticator.Audiences(c.Audience))
	if len(audiences) == 0 {
		return nil, false, fmt.Errorf("the token is for the audiences %q, and not for %q", c.Audience, wanted)
	}
	bound := c.Kubernetes
	if err := errors.Join(t.accounts.check(ctx, bound.Namespace, &bound.Account), t.secrets.check(ctx, bound.Namespace, bound.Secret)); err != nil {
		return nil, false, fmt.Errorf("service account token of namespace %s: %w", bound.Namespace, err)
	}
	account := upstream.ServiceAccountInfo{
		Namespace: bound.Namespace, Name: bound.Account.Name, UID: string(bound.Account.UID), CredentialID: credential.CredentialIDForJTI(c.ID),
	}
	return &authenticator.Response{User: account.UserInfo(), Audiences: audiences}, true, nil
}

// objects reads one of the resources that tokens are bound to.
type objects struct {
	resource schema.GroupResource
	store    rest.Getter
}

// get refuses a pending object, whoever asks.
func (o objects) get(ctx context.Context, namespace, name string) (metav1.Object, error) {
	// The store would take its errors' resource from the request that is being served.
	ctx = request.WithRequestInfo(request.WithNamespace(ctx, namespace), &request.RequestInfo{IsResourceRequest: true, Resource: o.resource.Resource})
	found, err := o.store.Get(ctx, name, &metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	obj := found.(metav1.Object)
	if initialization.IsPending(obj) {
		return nil, apierrors.NewConflict(o.resource, name, errors.New("it can have no token until its initializers have finished"))
	}
	return obj, nil
}

// check returns why a token that is bound to ref has ended. A nil ref binds to nothing.
func (o objects) check(ctx context.Context, namespace string, ref *reference) error {
	if ref == nil {
		return nil
	}
	obj, err := o.get(ctx, namespace, ref.Name)
	switch {
	case err != nil:
		return err
	case obj.GetUID() != ref.UID:
		return fmt.Errorf("%s %q was deleted and made again", o.resource, ref.Name)
	case obj.GetDeletionTimestamp() != nil && time.Since(obj.GetDeletionTimestamp().Time) > leeway:
		return fmt.Errorf("%s %q is being deleted", o.resource, ref.Name)
	}
	return nil
}
