package serviceaccount

import (
	"context"
	"crypto/ecdsa"
	"errors"
	"fmt"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/registry/generic"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/client-go/util/keyutil"
)

// These are part of the stored format. No API group has an underscore, so no request reaches the key.
const (
	keyPrefix = "/_signingkeys"
	keyName   = "serviceaccounts"
	keyPath   = keyPrefix + "/" + keyName
)

// signingKey is kept in etcd, so that replicas share it and backups hold it. The first token request makes it.
type signingKey struct {
	stored storage.Interface
	known  atomic.Pointer[ecdsa.PrivateKey]
}

// open takes the storage options of secrets, so the key is encrypted whenever they are.
func (k *signingKey) open(getter generic.RESTOptionsGetter) (destroy func(), err error) {
	options, err := getter.GetRESTOptions(corev1.Resource("secrets"), &corev1.Secret{})
	if err != nil {
		return nil, err
	}
	k.stored, destroy, err = options.Decorator(options.StorageConfig.ForResource(schema.GroupResource{Resource: "signingkeys"}), keyPrefix,
		func(runtime.Object) (string, error) { return keyPath, nil },
		func() runtime.Object { return &corev1.Secret{} }, func() runtime.Object { return &corev1.SecretList{} },
		storage.DefaultClusterScopedAttr, nil, nil)
	return destroy, err
}

// get returns the key. If there is none, it makes one or returns nil.
func (k *signingKey) get(ctx context.Context, create bool) (*ecdsa.PrivateKey, error) {
	if key := k.known.Load(); key != nil {
		return key, nil
	}
	return k.load(ctx, create)
}

// load reads the key by an update that changes nothing, at which storage encrypts it anew if its encryption is not the current one.
func (k *signingKey) load(ctx context.Context, create bool) (*ecdsa.PrivateKey, error) {
	secret := &corev1.Secret{}
	err := k.stored.GuaranteedUpdate(ctx, keyPath, secret, create, nil, storage.SimpleUpdate(func(existing runtime.Object) (runtime.Object, error) {
		if existing.(*corev1.Secret).Name != "" {
			return existing, nil
		}
		made, err := keyutil.MakeEllipticPrivateKeyPEM()
		return &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Name: keyName}, Type: corev1.SecretTypeOpaque, Data: map[string][]byte{corev1.TLSPrivateKeyKey: made},
		}, err
	}), nil)
	if storage.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("the key that signs service account tokens, which is stored as secrets are, cannot be used: %w", err)
	}
	parsed, err := keyutil.ParsePrivateKeyPEM(secret.Data[corev1.TLSPrivateKeyKey])
	key, ok := parsed.(*ecdsa.PrivateKey)
	if !ok {
		return nil, errors.Join(errors.New("the stored key for service account tokens is not an ECDSA key"), err)
	}
	k.known.Store(key)
	return key, nil
}
