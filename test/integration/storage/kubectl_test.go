package storage_test

import (
	"fmt"
	"net/http"
	"testing"

	utilnet "k8s.io/apimachinery/pkg/util/net"

	"github.com/vestibule/vestibule/internal/testkit"
)

func TestKubectlDeleteHearsOfPendingObjects(t *testing.T) {
	s := newScene(t)
	s.gate(slow)
	s.stage("a", `,"labels":{"app":"a"}`, "")
	s.stage("b", "", "")
	s.in("other").stage("c", "", "")

	command := fmt.Sprintf("kubectl delete %s.example.com -l ", s.plural)
	one := "1 object that is still initializing is not deleted, and may appear later; to delete it, run: " + command
	many := " objects that are still initializing are not deleted, and may appear later; to delete them, run: " + command
	for _, row := range []struct{ command, path, want string }{
		{"kubectl delete", s.path("?limit=500"), "2" + many + "vestibule.dev/pending -n default"},
		{"kubectl delete", "/apis/example.com/v1/" + s.plural, "3" + many + "vestibule.dev/pending -A"},
		{"kubectl delete", s.path("?labelSelector=app+in+(a,z)"), one + "'app in (a,z),vestibule.dev/pending' -n default"},
		{"kubectl delete", s.path("?fieldSelector=metadata.name!=a"), one + "vestibule.dev/pending --field-selector 'metadata.name!=a' -n default"},
		{"kubectl delete", s.path("?labelSelector=app=z"), ""},
		{"kubectl delete", s.path("?labelSelector=vestibule.dev/pending"), ""},
		{"kubectl get", s.path(""), ""},
	} {
		s.header = http.Header{"Kubectl-Command": {row.command}}
		warnings, _ := utilnet.ParseWarningHeaders(s.await(row.path, http.StatusOK).header["Warning"])
		var got string
		for _, warning := range warnings {
			got += warning.Text
		}
		testkit.Equal(t, row.command+" "+row.path, row.want, got)
	}
}
