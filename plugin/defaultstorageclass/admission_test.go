package defaultstorageclass_test

import (
	"context"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/vestibule/vestibule/plugin/defaultstorageclass"
	"github.com/vestibule/vestibule/plugin/internal/plugintest"
)

func class(name string, year int, annotation string) string {
	return fmt.Sprintf("---\n{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: %s, creationTimestamp: '%d-01-01T00:00:00Z', annotations: {%s}}}\n", name, year, annotation)
}

func TestAdmission(t *testing.T) {
	const isDefault = `storageclass.kubernetes.io/is-default-class: "true"`
	var (
		others  = class("plain", 2030, "") + class("former", 2030, `storageclass.kubernetes.io/is-default-class: "false"`)
		one     = others + class("fast", 2020, isDefault)
		several = one + class("newer-b", 2021, isDefault) + class("newer-a", 2021, isDefault)
	)
	cases := []plugintest.Case{
		{Name: "no default", Host: others, Object: `spec: {}`},
		{Name: "one default", Host: one, Object: `spec: {}`, Want: `spec: {storageClassName: fast}`},
		{Name: "the beta key", Host: class("old", 2020, `storageclass.beta.kubernetes.io/is-default-class: "true"`), Object: `spec: {}`, Want: `spec: {storageClassName: old}`},
		{Name: "a class", Host: several, Object: `spec: {storageClassName: plain}`},
		{Name: "the empty class", Host: one, Object: `spec: {storageClassName: ""}`},
		{Name: "the annotation", Host: one, Object: `{metadata: {annotations: {volume.beta.kubernetes.io/storage-class: ""}}, spec: {}}`},
		{Name: "an update", Host: one, Old: `spec: {}`, Object: `spec: {volumeName: v}`},
		{Name: "several defaults", Host: several, Object: `spec: {}`, Denied: []string{"spec.storageClassName"}, Message: `["newer-a" "newer-b" "fast"]`},
		{Name: "the newest", Host: several, Config: `multipleDefaults: Newest`, Object: `spec: {}`, Want: `spec: {storageClassName: newer-a}`},
	}
	for i := range cases {
		cases[i].Claim = true
	}
	plugintest.Run(t, defaultstorageclass.Register, cases)
}

func TestColdCacheRefuses(t *testing.T) {
	plugin, err := plugintest.NewHost(t, "").Plugin(defaultstorageclass.Register, "")
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	request := plugintest.Request(corev1.SchemeGroupVersion.WithResource("persistentvolumeclaims"), "", &corev1.PersistentVolumeClaim{}, nil)
	plugintest.CheckRefusal(t, plugintest.Admit(ctx, t, plugin, request), 503, "list and watch storageclasses")
}

func TestBadConfiguration(t *testing.T) {
	plugintest.RefusesConfig(t, defaultstorageclass.Register, map[string]string{
		`multipleDefaults: newest`: "multipleDefaults must be Refuse or Newest",
		`multipleDefault: Newest`:  `unknown field "multipleDefault"`,
	})
}
