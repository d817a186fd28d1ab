package serviceaccount

import (
	"context"
	"fmt"
	"time"

	"github.com/golang-jwt/jwt/v5"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/audit"
	upstream "k8s.io/apiserver/pkg/authentication/serviceaccount"
	credential "k8s.io/apiserver/pkg/authentication/token/jwt"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/generic"
	"k8s.io/apiserver/pkg/registry/rest"

	"github.com/vestibule/vestibule/standalone/internal/store"
)

// The lifetime of a token, in seconds.
const (
	defaultLifetime int64 = 60 * 60
	minLifetime     int64 = 10 * 60
	maxLifetime     int64 = 1 << 32
)

var requestKind = authenticationv1.SchemeGroupVersion.WithKind("TokenRequest")

// AddToScheme implements store.Declaration.
func (*Tokens) AddToScheme(scheme *runtime.Scheme, _ schema.GroupVersion) {
	store.Register(scheme, requestKind.GroupVersion(), &authenticationv1.TokenRequest{})
	scheme.AddTypeDefaultingFunc(&authenticationv1.TokenRequest{}, func(obj any) {
		store.Default(&obj.(*authenticationv1.TokenRequest).Spec.ExpirationSeconds, defaultLifetime)
	})
}

// AddStorage implements store.Declaration.
func (t *Tokens) AddStorage(paths map[string]rest.Storage, _ *runtime.Scheme, _ schema.GroupVersion, _ generic.RESTOptionsGetter) error {
	stored := func(name string) objects { return objects{corev1.Resource(name), paths[name].(rest.Getter)} }
	t.accounts, t.secrets = stored("serviceaccounts"), stored("secrets")
	paths["serviceaccounts/token"] = requests{t}
	return nil
}

// requests is the storage of serviceaccounts/token.
type requests struct{ tokens *Tokens }

var (
	_ rest.NamedCreater                   = requests{}
	_ rest.GroupVersionKindProvider       = requests{}
	_ rest.SubresourceObjectMetaPreserver = requests{}
)

func (requests) New() runtime.Object                                          { return &authenticationv1.TokenRequest{} }
func (requests) Destroy()                                                     {}
func (requests) GroupVersionKind(schema.GroupVersion) schema.GroupVersionKind { return requestKind }

// PreserveRequestObjectMetaSystemFieldsOnSubresourceCreate keeps the UID, by which a client may name the account.
func (requests) PreserveRequestObjectMetaSystemFieldsOnSubresourceCreate() bool { return true }

func (s requests) Create(ctx context.Context, name string, obj runtime.Object, admit rest.ValidateObjectFunc, _ *metav1.CreateOptions) (runtime.Object, error) {
	r, namespace := obj.(*authenticationv1.TokenRequest), request.NamespaceValue(ctx)
	if r.Name != "" && r.Name != name {
		return nil, apierrors.NewInvalid(requestKind.GroupKind(), name, field.ErrorList{
			field.Invalid(field.NewPath("metadata", "name"), r.Name, "must be the service account's name, or empty"),
		})
	}
	account, err := s.tokens.accounts.refer(ctx, namespace, name, r.UID)
	if err != nil {
		return nil, err
	}
	r.Name, r.UID, r.CreationTimestamp, r.Status = name, account.UID, metav1.Now().Rfc3339Copy(), authenticationv1.TokenRequestStatus{}
	r.Spec.Attestations = nil // The token makes none.
	if len(r.Spec.Audiences) == 0 {
		r.Spec.Audiences = []string{Audience}
	}
	store.Default(&r.Spec.ExpirationSeconds, defaultLifetime) // A compiled-in plugin may have unset it.
	if seconds := *r.Spec.ExpirationSeconds; seconds < minLifetime || seconds > maxLifetime {
		return nil, apierrors.NewInvalid(requestKind.GroupKind(), name, field.ErrorList{
			field.Invalid(field.NewPath("spec", "expirationSeconds"), seconds, fmt.Sprintf("must be from %d, which is 10 minutes, to %d", minLifetime, maxLifetime)),
		})
	}
	if err := admit(ctx, r.DeepCopy()); err != nil {
		return nil, err
	}

	bound := binding{Namespace: namespace, Account: *account}
	if ref := r.Spec.BoundObjectRef; ref != nil {
		if schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind() != (schema.GroupKind{Kind: "Secret"}) {
			return nil, apierrors.NewBadRequest(fmt.Sprintf("a token can be bound only to a Secret, and not to kind %q of %q", ref.Kind, ref.APIVersion))
		}
		if bound.Secret, err = s.tokens.secrets.refer(ctx, namespace, ref.Name, ref.UID); err != nil {
			return nil, err
		}
	}
	r.Status, err = s.sign(ctx, r, bound)
	return r, err
}

func (s requests) sign(ctx context.Context, r *authenticationv1.TokenRequest, bound binding) (authenticationv1.TokenRequestStatus, error) {
	key, err := s.tokens.key.get(ctx, true)
	if err != nil {
		return authenticationv1.TokenRequestStatus{}, err
	}
	id, now := string(uuid.NewUUID()), r.CreationTimestamp.Time
	end := now.Add(time.Duration(*r.Spec.ExpirationSeconds) * time.Second)
	token, err := jwt.NewWithClaims(jwt.SigningMethodES256, claims{Kubernetes: bound, RegisteredClaims: jwt.RegisteredClaims{
		ID: id, Issuer: Audience, Audience: r.Spec.Audiences, Subject: upstream.MakeUsername(bound.Namespace, bound.Account.Name),
		IssuedAt: jwt.NewNumericDate(now), NotBefore: jwt.NewNumericDate(now), ExpiresAt: jwt.NewNumericDate(end),
	}}).SignedString(key)
	audit.AddAuditAnnotation(ctx, upstream.IssuedCredentialIDAuditAnnotationKey, credential.CredentialIDForJTI(id))
	return authenticationv1.TokenRequestStatus{Token: token, ExpirationTimestamp: metav1.NewTime(end)}, err
}

// refer returns a reference to an object, which must have the UID if one is given.
func (o objects) refer(ctx context.Context, namespace, name string, uid types.UID) (*reference, error) {
	obj, err := o.get(ctx, namespace, name)
	if err != nil {
		return nil, err
	}
	if uid != "" && uid != obj.GetUID() {
		return nil, apierrors.NewConflict(o.resource, name, fmt.Errorf("its UID is not %q; it may have been deleted and made again", uid))
	}
	return &reference{name, obj.GetUID()}, nil
}
