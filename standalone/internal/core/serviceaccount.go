package core

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/vestibule/vestibule/internal/server/apigroup"
	"github.com/vestibule/vestibule/standalone/internal/store"
)

func serviceAccounts() store.Resource[*corev1.ServiceAccount] {
	return store.Resource[*corev1.ServiceAccount]{
		Name: "serviceaccounts", ShortNames: []string{"sa"}, Namespaced: true,
		Object: &corev1.ServiceAccount{}, List: &corev1.ServiceAccountList{},
		ReturnsDeleted: true,
		Prepare: func(a, _ *corev1.ServiceAccount) {
			for i, secret := range a.Secrets {
				a.Secrets[i] = corev1.ObjectReference{Name: secret.Name}
			}
		},
		Columns: apigroup.Table[*corev1.ServiceAccount]{{Name: "Secrets", Description: "The number of secrets that it lists.", Count: func(a *corev1.ServiceAccount) int {
			return len(a.Secrets)
		}}},
	}
}
