package backup

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apiserver/pkg/storage/value"

	"github.com/vestibule/vestibule/standalone/internal/datadir"
)

var (
	secrets = corev1.Resource("secrets")
	// sealContext stands where a Secret's key in etcd would, so that neither can be decrypted as the other.
	sealContext = value.DefaultContext("vestibule backup credentials")
)

// seal protects the credentials as the server protects a Secret. Encryption is nil if the server has none.
// If it encrypts only other resources, the result is nil: the administrator's token would open those on the live server.
func seal(ctx context.Context, credentials *datadir.Credentials, encryption value.ResourceTransformers) ([]byte, error) {
	plain, err := json.Marshal(credentials)
	if err != nil || encryption == nil {
		return plain, err
	}
	sealed, err := encryption.TransformerForResource(secrets).TransformToStorage(ctx, plain, sealContext)
	if err != nil || bytes.Equal(sealed, plain) {
		return nil, err
	}
	return sealed, nil
}

// unseal returns nil if the backup has no credentials.
func unseal(ctx context.Context, sealed []byte, encryption value.ResourceTransformers) (*datadir.Credentials, error) {
	if len(sealed) == 0 {
		return nil, nil
	}
	plain := sealed
	if bytes.HasPrefix(sealed, []byte("k8s:enc:")) {
		if encryption == nil {
			return nil, errors.New("the backup is encrypted; set --encryption-provider-config to a file with the keys that its server had")
		}
		var err error
		if plain, _, err = encryption.TransformerForResource(secrets).TransformFromStorage(ctx, sealed, sealContext); err != nil {
			return nil, fmt.Errorf("--encryption-provider-config lacks the key that encrypted secrets when the backup was taken: %w", err)
		}
	}
	credentials := &datadir.Credentials{}
	if json.Unmarshal(plain, credentials) != nil { // The provider aescbc does not notice every wrong key.
		return nil, errors.New("--encryption-provider-config has another key under the name of the one that encrypted secrets when the backup was taken")
	}
	return credentials, nil
}
