package storage

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

func TestTruncate(t *testing.T) {
	for _, row := range []struct {
		text, want string
		levels     int
	}{
		{`{"a":1}`, `{"a":1}`, 1},
		{`{"a":{"b":[1]},"c":[[],2],"d":3}`, `{"a":{},"c":[],"d":3}`, 3},
		{`{"a\"{[":"\\","b":{"}":"]"}}`, `{"a\"{[":"\\","b":{}}`, 2},
		{`{"a":[[[`, `{"a":[`, 4},
	} {
		if got := jsonNesting([]byte(row.text)); got != row.levels {
			t.Errorf("%s has %d levels, want %d", row.text, got, row.levels)
		}
		if got := string(truncate([]byte(row.text), 2)); got != row.want {
			t.Errorf("%s became %s, want %s", row.text, got, row.want)
		}
	}
}

func TestNestingOfTypedObjects(t *testing.T) {
	deep := []byte("[[[[[[[[[[]]]]]]]]]]")
	if got := nesting(&metav1.List{Items: []runtime.RawExtension{{Raw: deep}}}); got != 12 {
		t.Errorf("raw JSON: got %d levels, want 12", got)
	}
	if got := nesting(&corev1.Secret{Data: map[string][]byte{"opaque": deep}}); got >= 10 {
		t.Errorf("opaque bytes: got %d levels, as if they were JSON", got)
	}
}
