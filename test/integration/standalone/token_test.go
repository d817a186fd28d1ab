package standalone_test

import (
	"encoding/base64"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/server/embeddedetcd"
	"github.com/vestibule/vestibule/internal/testkit"
	"github.com/vestibule/vestibule/vestibuletest"
)

func account(namespace, name string) *unstructured.Unstructured {
	return object(`{apiVersion: v1, kind: ServiceAccount, metadata: {namespace: %q, name: %q}}`, namespace, name)
}

func (c client) requestToken(t *testing.T, of *unstructured.Unstructured, spec authenticationv1.TokenRequestSpec) (string, error) {
	r, err := c.CoreV1().ServiceAccounts(of.GetNamespace()).CreateToken(t.Context(), of.GetName(), &authenticationv1.TokenRequest{Spec: spec}, metav1.CreateOptions{})
	return r.Status.Token, err
}

func (c client) newToken(t *testing.T, of *unstructured.Unstructured, spec authenticationv1.TokenRequestSpec) string {
	t.Helper()
	token, err := c.requestToken(t, of, spec)
	testkit.Must(t, err)
	return token
}

// reviewed returns the name of a token's user, or nothing.
func (c client) reviewed(t *testing.T, token string, audiences ...string) string {
	t.Helper()
	r, err := c.AuthenticationV1().TokenReviews().Create(t.Context(), &authenticationv1.TokenReview{
		Spec: authenticationv1.TokenReviewSpec{Token: token, Audiences: audiences},
	}, metav1.CreateOptions{})
	testkit.Must(t, err)
	testkit.Equal(t, "authenticated", r.Status.User.Username != "", r.Status.Authenticated)
	return r.Status.User.Username
}

func wantUnknown(t *testing.T, c client) {
	t.Helper()
	_, err := whoami(t, c)
	testkit.Must(t, testkit.Refusal(err, 401, ""))
}

func TestATokenEndsWithItsObjects(t *testing.T) {
	t.Parallel()
	ns := admin.newNamespace(t)
	robot, anchor := admin.mustCreate(t, account(ns, "robot")), admin.mustCreate(t, secret(ns, "anchor", "Opaque"))
	free := withToken(shared.Admin(), admin.newToken(t, robot, authenticationv1.TokenRequestSpec{}))
	bound := withToken(shared.Admin(), admin.newToken(t, robot, authenticationv1.TokenRequestSpec{
		BoundObjectRef: &authenticationv1.BoundObjectReference{Kind: "Secret", Name: "anchor"},
	}))
	admin.mustCreate(t, object(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {namespace: %s, name: robot},
 roleRef: {kind: ClusterRole, name: edit}, subjects: [{kind: ServiceAccount, name: robot}]}`, ns))
	testkit.Eventually(t, func() error { return bound.try(t, configMap(ns, "a")) })
	testkit.Must(t, testkit.Refusal(bound.try(t, configMap("default", "a")), 403, "system:serviceaccount:"+ns+":robot"))

	for _, step := range []struct {
		holder client
		obj    *unstructured.Unstructured
	}{{bound, anchor}, {free, robot}} {
		got, err := whoami(t, step.holder)
		testkit.Must(t, err)
		testkit.Equal(t, "groups", []string{"system:serviceaccounts", "system:serviceaccounts:" + ns, "system:authenticated"}, got.Groups)
		testkit.Must(t, admin.resource(step.obj).Delete(t.Context(), step.obj.GetName(), metav1.DeleteOptions{}))
		wantUnknown(t, step.holder)
		step.obj.SetResourceVersion("")
		admin.mustCreate(t, step.obj)
		wantUnknown(t, step.holder)
	}
}

func TestATokenIsOnlyForItsAudienceAndAccount(t *testing.T) {
	t.Parallel()
	ns := admin.newNamespace(t)
	robot, other := admin.mustCreate(t, account(ns, "robot")), admin.mustCreate(t, account(ns, "other"))
	name := "system:serviceaccount:" + ns + ":robot"
	forUs := admin.newToken(t, robot, authenticationv1.TokenRequestSpec{})
	forVault := admin.newToken(t, robot, authenticationv1.TokenRequestSpec{Audiences: []string{"vault"}})
	wantUnknown(t, withToken(shared.Admin(), forVault))
	testkit.Equal(t, "reviews", []string{name, "", "", name, "alice", ""}, []string{
		admin.reviewed(t, forUs), admin.reviewed(t, forUs, "vault"),
		admin.reviewed(t, forVault), admin.reviewed(t, forVault, "vault"),
		admin.reviewed(t, "alice-token"), admin.reviewed(t, "alice-token", "vault"),
	})

	own, others := strings.Split(forUs, "."), strings.Split(admin.newToken(t, other, authenticationv1.TokenRequestSpec{}), ".")
	wantUnknown(t, withToken(shared.Admin(), own[0]+"."+others[1]+"."+own[2]))
	wantUnknown(t, withToken(shared.Admin(), base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none"}`))+"."+own[1]+"."))
}

func TestAPendingAccountHasNoToken(t *testing.T) {
	t.Parallel()
	optedIn, robot := newClient(initialization.OptIn(shared.Admin())), account(admin.newNamespace(t), "robot")
	robot.SetAnnotations(map[string]string{initialization.Annotation: `{"pending": [{"name": "absent.example.com"}]}`})
	optedIn.mustCreate(t, robot)
	for _, c := range []client{admin, optedIn} {
		_, err := c.requestToken(t, robot, authenticationv1.TokenRequestSpec{})
		testkit.Must(t, testkit.Refusal(err, 409, "until its initializers have finished"))
	}
}

// The second server has only etcd in common with the first, as a replica or a restored server has.
func TestTokensFollowEtcdAndItsEncryption(t *testing.T) {
	t.Parallel()
	etcd, err := embeddedetcd.Start(t.Context(), filepath.Join(t.TempDir(), "etcd"))
	testkit.Must(t, err)
	t.Cleanup(func() { testkit.Must(t, etcd.Close()) })
	start := func(keys ...string) *vestibuletest.Server {
		for i, name := range keys {
			keys[i] = fmt.Sprintf("{name: %s, secret: %s}", name, base64.StdEncoding.EncodeToString([]byte(strings.Repeat(name, 32))))
		}
		encryption := writeFile(t, fmt.Sprintf(`apiVersion: apiserver.config.k8s.io/v1
kind: EncryptionConfiguration
resources: [{resources: [secrets], providers: [{secretbox: {keys: [%s]}}]}]`, strings.Join(keys, ", ")))
		return vestibuletest.Start(t, vestibuletest.Config{Args: []string{"--etcd-servers=" + etcd.URL(), "--encryption-provider-config=" + encryption}})
	}

	first := start("a")
	c := newClient(first.Admin())
	robot := c.mustCreate(t, account("default", "robot"))
	token := c.newToken(t, robot, authenticationv1.TokenRequestSpec{})
	secrets, err := c.CoreV1().Secrets("").List(t.Context(), metav1.ListOptions{})
	testkit.Must(t, err)
	testkit.Equal(t, "secrets", 0, len(secrets.Items))
	testkit.Must(t, first.Stop())

	wrong := start("b")
	_, err = newClient(wrong.Admin()).requestToken(t, robot, authenticationv1.TokenRequestSpec{})
	testkit.Must(t, testkit.Refusal(err, 500, "the key that signs service account tokens"))
	testkit.Must(t, wrong.Stop())

	testkit.Must(t, start("b", "a").Stop())
	testkit.Equal(t, "the user", "system:serviceaccount:default:robot", newClient(start("b").Admin()).reviewed(t, token))
}

func TestATokenOutlivesARestore(t *testing.T) {
	t.Parallel()
	c := newClient(vestibuletest.Start(t, vestibuletest.Config{}).Admin())
	token := c.newToken(t, c.mustCreate(t, account("default", "robot")), authenticationv1.TokenRequestSpec{})
	restored := vestibuletest.Start(t, vestibuletest.Config{Args: []string{restoreFrom(t, c.mustBackup(t))}})
	got, err := whoami(t, withToken(restored.Admin(), token))
	testkit.Must(t, err)
	testkit.Equal(t, "the user", "system:serviceaccount:default:robot", got.Username)
}
