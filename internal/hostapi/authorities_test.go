package hostapi

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"
	"k8s.io/client-go/kubernetes/fake"
)

type bundle struct {
	dynamiccertificates.CAContentProvider
	content string
}

func (b *bundle) CurrentCABundleContent() []byte { return []byte(b.content) }

func TestReadyOnlyWithTheHostsAuthorities(t *testing.T) {
	both := map[string]string{proxyCAKey: "proxy\n", clientCAKey: "client\n"}
	for name, row := range map[string]struct {
		published map[string]string
		// clientSource is the config map from which the clients' authority is loaded.
		clientSource string
		// want is the readiness with nothing loaded, the clients' authority, the proxy's, and both.
		want []bool
	}{
		"both from the host":            {both, AuthoritiesConfigMap, []bool{false, false, false, true}},
		"the clients' from elsewhere":   {both, "other", []bool{false, false, true, true}},
		"a host without a clients' one": {map[string]string{proxyCAKey: "proxy"}, AuthoritiesConfigMap, []bool{false, false, true, true}},
		"a host with neither":           {nil, AuthoritiesConfigMap, []bool{true, true, true, true}},
	} {
		t.Run(name, func(t *testing.T) {
			host := fake.NewClientset(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: AuthoritiesConfigMap}, Data: row.published})
			from := func(configMap, key string) *bundle {
				provider, err := dynamiccertificates.NewDynamicCAFromConfigMapController("client-ca", metav1.NamespaceSystem, configMap, key, host)
				if err != nil {
					t.Fatal(err)
				}
				return &bundle{CAContentProvider: provider}
			}
			proxy, client := from(AuthoritiesConfigMap, proxyCAKey), from(row.clientSource, clientCAKey)
			check := AuthoritiesCheck(host.CoreV1(), proxy, dynamiccertificates.NewUnionCAContentProvider(client, proxy))

			var got []bool
			for _, loaded := range [][2]string{{"", ""}, {"", "client\n"}, {"proxy\n", ""}, {"proxy\n", "client\n"}} {
				proxy.content, client.content = loaded[0], loaded[1]
				got = append(got, check.Check(httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/readyz", nil)) == nil)
			}
			if diff := cmp.Diff(row.want, got); diff != "" {
				t.Errorf("ready (-want +got):\n%s", diff)
			}
		})
	}
}
