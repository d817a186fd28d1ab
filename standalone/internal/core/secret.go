package core

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/vestibule/vestibule/internal/server/apigroup"
	"github.com/vestibule/vestibule/standalone/internal/store"
)

func secrets() store.Resource[*corev1.Secret] {
	return store.Resource[*corev1.Secret]{
		Name: "secrets", Namespaced: true,
		Object: &corev1.Secret{}, List: &corev1.SecretList{},
		Default:        defaultSecret,
		Prepare:        func(s, _ *corev1.Secret) { defaultSecret(s) }, // A compiled-in plugin may have set stringData.
		Validate:       validateSecret,
		ValidateUpdate: validateSecretUpdate,
		Warnings:       warnOfKeyPair,
		Fields:         func(s *corev1.Secret) fields.Set { return fields.Set{"type": string(s.Type)} },
		Columns: apigroup.Table[*corev1.Secret]{
			{Name: "Type", Description: "What the data is for.", Cell: func(s *corev1.Secret) string { return string(s.Type) }},
			{Name: "Data", Description: "The number of keys.", Count: func(s *corev1.Secret) int { return len(s.Data) }},
		},
	}
}

// defaultSecret also moves stringData into data, so that admission and storage see only the latter.
func defaultSecret(s *corev1.Secret) {
	s.Type = cmp.Or(s.Type, corev1.SecretTypeOpaque)
	if s.Data == nil && len(s.StringData) > 0 {
		s.Data = map[string][]byte{}
	}
	for key, value := range s.StringData {
		s.Data[key] = []byte(value)
	}
	s.StringData = nil
}

// validateSecret never quotes a value.
func validateSecret(s *corev1.Secret) field.ErrorList {
	var errs field.ErrorList
	data, size := field.NewPath("data"), 0
	for _, key := range slices.Sorted(maps.Keys(s.Data)) {
		errs = append(errs, apigroup.Invalid(data.Key(key), key, validation.IsConfigMapKey(key))...)
		size += len(s.Data[key])
	}
	if size > corev1.MaxSecretSize {
		errs = append(errs, field.TooLong(data, "", corev1.MaxSecretSize))
	}
	return append(errs, validateSecretType(s)...)
}

func validateSecretType(s *corev1.Secret) field.ErrorList {
	var errs field.ErrorList
	data := field.NewPath("data")
	has := func(key string) bool {
		_, found := s.Data[key]
		return found
	}
	need := func(path *field.Path, met bool) {
		if !met {
			errs = append(errs, field.Required(path, "a secret of type "+string(s.Type)+" needs it"))
		}
	}
	needJSON := func(key string) {
		need(data.Key(key), has(key))
		if has(key) && json.Unmarshal(s.Data[key], &map[string]json.RawMessage{}) != nil {
			errs = append(errs, field.Invalid(data.Key(key), field.OmitValueType{}, "must be a JSON object"))
		}
	}
	switch s.Type {
	case corev1.SecretTypeServiceAccountToken:
		need(field.NewPath("metadata", "annotations").Key(corev1.ServiceAccountNameKey), s.Annotations[corev1.ServiceAccountNameKey] != "")
	case corev1.SecretTypeDockercfg:
		needJSON(corev1.DockerConfigKey)
	case corev1.SecretTypeDockerConfigJson:
		needJSON(corev1.DockerConfigJsonKey)
	case corev1.SecretTypeBasicAuth:
		if !has(corev1.BasicAuthUsernameKey) && !has(corev1.BasicAuthPasswordKey) {
			errs = append(errs, field.Required(data, "a secret of type "+string(s.Type)+" needs the key username or password"))
		}
	case corev1.SecretTypeSSHAuth:
		need(data.Key(corev1.SSHAuthPrivateKey), len(s.Data[corev1.SSHAuthPrivateKey]) > 0)
	case corev1.SecretTypeTLS:
		need(data.Key(corev1.TLSCertKey), has(corev1.TLSCertKey))
		need(data.Key(corev1.TLSPrivateKeyKey), has(corev1.TLSPrivateKeyKey))
	}
	return errs
}

func validateSecretUpdate(s, old *corev1.Secret) field.ErrorList {
	return append(apivalidation.ValidateImmutableField(s.Type, old.Type, field.NewPath("type")),
		validateImmutable(s.Immutable, old.Immutable, map[string]bool{"data": maps.EqualFunc(s.Data, old.Data, bytes.Equal)})...)
}

func warnOfKeyPair(_ context.Context, s *corev1.Secret) []string {
	if s.Type != corev1.SecretTypeTLS {
		return nil
	}
	if _, err := tls.X509KeyPair(s.Data[corev1.TLSCertKey], s.Data[corev1.TLSPrivateKeyKey]); err != nil {
		return []string{err.Error()}
	}
	return nil
}
