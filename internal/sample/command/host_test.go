package command

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/authenticatorfactory"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"
	genericoptions "k8s.io/apiserver/pkg/server/options"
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
		flag      string
		// want is the readiness with nothing loaded, the proxy's authority, and both.
		want []bool
	}{
		"both from the host":            {published: both, want: []bool{false, false, true}},
		"the clients' from a flag":      {published: both, flag: "ca.crt", want: []bool{false, true, true}},
		"a host without a clients' one": {published: map[string]string{proxyCAKey: "proxy"}, want: []bool{false, true, true}},
	} {
		t.Run(name, func(t *testing.T) {
			host := fake.NewClientset(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: trustConfigMap}, Data: row.published})
			trust := &hostTrust{genericoptions.NewDelegatingAuthenticationOptions(), host.CoreV1().ConfigMaps(metav1.NamespaceSystem)}
			trust.options.ClientCert.ClientCA = row.flag
			proxy, client := &bundle{}, &bundle{}
			check := trust.check(&server.Config{
				Authentication: server.AuthenticationInfo{RequestHeaderConfig: &authenticatorfactory.RequestHeaderConfig{CAContentProvider: proxy}},
				SecureServing:  &server.SecureServingInfo{ClientCA: dynamiccertificates.NewUnionCAContentProvider(client, proxy)},
			})

			var got []bool
			for _, loaded := range [][2]string{{"", ""}, {"proxy\n", ""}, {"proxy\n", "client\n"}} {
				proxy.content, client.content = loaded[0], loaded[1]
				got = append(got, check.Check(httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/readyz", nil)) == nil)
			}
			if diff := cmp.Diff(row.want, got); diff != "" {
				t.Errorf("ready (-want +got):\n%s", diff)
			}
		})
	}
}
