package standalone_test

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/google/go-cmp/cmp"
	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/sample"
	samplev1 "github.com/vestibule/vestibule/internal/sample/api/v1"
	"github.com/vestibule/vestibule/internal/testkit"
	"github.com/vestibule/vestibule/standalone"
	"github.com/vestibule/vestibule/vestibuletest"
)

func writeFile(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "file")
	testkit.Must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func TestBadInputStopsTheStart(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.Must(t, err)
	defer taken.Close()
	crd, err := os.ReadFile("testdata/crds/widgets.yaml")
	testkit.Must(t, err)
	crds := func(content []byte) vestibuletest.Config {
		return vestibuletest.Config{CRDs: fstest.MapFS{"crd.yaml": {Data: content}}}
	}
	args := func(args ...string) vestibuletest.Config { return vestibuletest.Config{Args: args} }

	noOptions := sample.API()
	noOptions.Scheme = runtime.NewScheme()
	testkit.Must(t, samplev1.AddToScheme(noOptions.Scheme))
	// The rows share a directory, so each shows that the one before let go of it.
	dir := t.TempDir()
	for name, row := range map[string]struct {
		config vestibuletest.Config
		want   []string
	}{
		"unknown plugin":     {args("--enable-admission-plugins=Initialisers"), []string{"Initialisers", "NamespaceLifecycle"}},
		"taken port":         {args(fmt.Sprint("--secure-port=", taken.Addr().(*net.TCPAddr).Port)), []string{"address already in use", "choose another --secure-port"}},
		"port out of range":  {args("--secure-port=70000"), []string{"--secure-port 70000 must be between"}},
		"held directory":     {args("--data-dir=" + filepath.Dir(shared.Kubeconfig())), []string{"in use by another server"}},
		"file for directory": {args("--data-dir=" + writeFile(t, "")), []string{"cannot use the data directory", "not a directory"}},
		"empty directory":    {args("--data-dir="), []string{"--data-dir must not be empty"}},
		"no token file":      {args("--token-auth-file=" + filepath.Join(dir, "absent.csv")), []string{"--token-auth-file", "absent.csv"}},
		"bad token file":     {args("--token-auth-file=" + writeFile(t, "a,alice,1\nb;bob;2\n")), []string{"line 2", "token,user,uid"}},
		"no certificate":     {args("--tls-cert-file="+writeFile(t, "a"), "--tls-private-key-file="+writeFile(t, "b")), []string{"certificate"}},
		"bad etcd CA":        {args("--etcd-servers=https://"+taken.Addr().String(), "--etcd-cafile="+filepath.Join(dir, "absent.crt")), []string{"cannot use --etcd-servers=https://127.0.0.1", "absent.crt"}},
		"not a CRD":          {crds([]byte("{apiVersion: v1, kind: ConfigMap}")), []string{"crd.yaml", "want a CustomResourceDefinition"}},
		"invalid CRD":        {crds(bytes.Replace(crd, []byte("storage: true"), []byte("storage: false"), 1)), []string{"widgets.example.com", "storage version"}},
		"group twice":        {vestibuletest.Config{APIs: []standalone.API{sample.API(), sample.API()}}, []string{`"sample.vestibule.dev" is served twice`}},
		"incomplete API":     {vestibuletest.Config{APIs: []standalone.API{{}}}, []string{"needs a StorageVersion"}},
		"incomplete scheme":  {vestibuletest.Config{APIs: []standalone.API{noOptions}}, []string{"sample.vestibule.dev", "metav1.AddToGroupVersion(scheme, metav1.Unversioned)"}},
	} {
		t.Run(name, func(t *testing.T) {
			row.config.DataDir = dir
			s, err := vestibuletest.New(row.config)
			if err == nil {
				t.Fatalf("the server started; stopping it gave %v", s.Stop())
			}
			for _, want := range row.want {
				if !strings.Contains(err.Error(), want) {
					t.Errorf("the error lacks %q: %v", want, err)
				}
			}
		})
	}
	testkit.Must(t, admin.try(t, configMap("default", "the-holder-still-serves")))
}

func TestTemporaryDirectory(t *testing.T) {
	dataDir := t.TempDir()
	short, err := os.MkdirTemp("", "a b%#")
	testkit.Must(t, err)
	t.Cleanup(func() { testkit.Must(t, os.RemoveAll(short)) })
	long := filepath.Join(dataDir, strings.Repeat("x", 100))
	testkit.Must(t, os.Mkdir(long, 0o700))

	t.Setenv("TMPDIR", long)
	if _, err := vestibuletest.New(vestibuletest.Config{DataDir: dataDir}); err == nil || !strings.Contains(err.Error(), "set TMPDIR to a shorter one") {
		t.Errorf("with a long TMPDIR, got %v", err)
	}

	t.Setenv("TMPDIR", short)
	testkit.Must(t, vestibuletest.Start(t, vestibuletest.Config{DataDir: dataDir}).Stop())
	if left, err := os.ReadDir(short); err != nil || len(left) > 0 {
		t.Errorf("the server left %v in TMPDIR (%v)", left, err)
	}
}

func TestInterruptedStart(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.Must(t, err)
	o := standalone.NewOptions()
	o.DataDir, o.SecureServing.Listener = t.TempDir(), listener
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	testkit.Must(t, o.Run(ctx))
	if _, err := o.Start(t.Context()); err == nil || !strings.Contains(err.Error(), "make new ones") {
		t.Errorf("a second start with the same options gave %v", err)
	}
	testkit.Must(t, newClient(vestibuletest.Start(t, vestibuletest.Config{DataDir: o.DataDir}).Admin()).try(t, configMap("default", "a")))
}

func TestInterruptedWaitForEtcd(t *testing.T) {
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.Must(t, err)
	defer silent.Close()
	o := standalone.NewOptions()
	o.DataDir, o.Etcd.StorageConfig.Transport.ServerList = t.TempDir(), []string{"http://" + silent.Addr().String()}
	o.SecureServing.Listener, err = net.Listen("tcp", "127.0.0.1:0")
	testkit.Must(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		defer cancel()
		if conn, err := silent.Accept(); err == nil {
			conn.Close()
		}
	}()
	testkit.Must(t, o.Run(ctx))
}

func TestGatedNamespacesDoNotHoldUpTheStart(t *testing.T) {
	t.Parallel()
	file := writeFile(t, `{apiVersion: vestibule.dev/v1alpha1, kind: InitializerConfiguration, metadata: {name: a},
 initializers: [{name: absent.example.com, rules: [{apiGroups: [""], apiVersions: [v1], resources: [namespaces]}]}]}`)
	c := newClient(initialization.OptIn(vestibuletest.Start(t, vestibuletest.Config{Args: []string{"--initializer-config=" + file}}).Admin()))
	c.mustCreate(t, configMap("default", "a"))
	if !initialization.IsPending(c.mustCreate(t, namespace("other"))) {
		t.Error("another namespace is not gated")
	}
}

// This test is not parallel, so that the server that it stops is the newest in the process.
func TestMetricsOutliveAnotherServer(t *testing.T) {
	testkit.Must(t, vestibuletest.Start(t, vestibuletest.Config{}).Stop())
	// Dialling an etcd that is gone would take 20 seconds.
	testkit.Must(t, admin.RESTClient().Get().AbsPath("/metrics").Timeout(15*time.Second).Do(t.Context()).Error())
}

func TestTokenUser(t *testing.T) {
	got, err := whoami(t, withToken(shared.Admin(), "alice-token"))
	testkit.Must(t, err)
	want := authenticationv1.UserInfo{Username: "alice", UID: "1", Groups: []string{"developers", "testers", "system:authenticated"}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestAuditMetricsAndProfiling(t *testing.T) {
	t.Parallel()
	log := filepath.Join(t.TempDir(), "audit.log")
	policy := writeFile(t, "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{level: Metadata, users: [admin]}]")
	c := newClient(vestibuletest.Start(t, vestibuletest.Config{
		Args: []string{"--audit-log-path=" + log, "--audit-policy-file=" + policy, "--profiling=false"},
	}).Admin())
	c.mustCreate(t, configMap("default", "audited"))
	testkit.Eventually(t, func() error {
		if events, err := os.ReadFile(log); !bytes.Contains(events, []byte(`"name":"audited"`)) {
			return fmt.Errorf("the audit log lacks the create: %s (%w)", events, err)
		}
		return nil
	})

	metrics, err := c.RESTClient().Get().AbsPath("/metrics").DoRaw(t.Context())
	if err != nil || !bytes.Contains(metrics, []byte("apiserver_request_total")) {
		t.Errorf("no request counter among the metrics (%v)", err)
	}
	testkit.Must(t, testkit.Refusal(c.RESTClient().Get().AbsPath("/debug/pprof/heap").Do(t.Context()).Error(), 404, ""))
	testkit.Must(t, admin.RESTClient().Get().AbsPath("/debug/pprof/heap").Do(t.Context()).Error())
}
