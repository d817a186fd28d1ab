package engine

import (
	"encoding/json"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/vestibule/vestibule/internal/testkit"
)

func TestEvents(t *testing.T) {
	stream := events{decoder: json.NewDecoder(strings.NewReader(`
		{"type":"ADDED","object":{"kind":"Widget","metadata":{"name":"one","managedFields":[{"manager":"alice"}]},"size":9007199254740993}}
		{"type":"ERROR","object":{"apiVersion":"v1","kind":"Status","metadata":{},"status":"Failure","reason":"Expired","code":410}}
		{"type":"ADDED","object":{}}`))}

	kind, added, err := stream.Decode()
	testkit.Must(t, err)
	testkit.Equal(t, "the type", watch.Added, kind)
	testkit.Equal(t, "the object", `{"kind":"Widget","metadata":{"name":"one","labels":{},"annotations":{}},"size":9007199254740993}`, string(added.(*object).encode()))

	_, status, err := stream.Decode()
	testkit.Must(t, err)
	testkit.Equal(t, "whether the informer will list again", true, apierrors.IsResourceExpired(apierrors.FromObject(status)))

	if _, _, err := stream.Decode(); err == nil {
		t.Error("an object without metadata was taken")
	}
}
