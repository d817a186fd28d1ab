// Package adoption_test gates the Flunders of k8s.io/sample-apiserver, a server that knows nothing of Vestibule.
package adoption_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/authentication/user"
	genericserver "k8s.io/apiserver/pkg/server"
	genericoptions "k8s.io/apiserver/pkg/server/options"
	"k8s.io/apiserver/pkg/warning"
	"k8s.io/client-go/rest"
	"k8s.io/component-base/compatibility"
	wardle "k8s.io/sample-apiserver/pkg/apis/wardle/v1alpha1"
	"k8s.io/sample-apiserver/pkg/cmd/server"
	"k8s.io/sample-apiserver/pkg/generated/clientset/versioned"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/initialization/runner"
	"github.com/vestibule/vestibule/internal/server/embeddedetcd"
	"github.com/vestibule/vestibule/internal/testkit"
	"github.com/vestibule/vestibule/options"
	"github.com/vestibule/vestibule/test/internal/cluster"
	"github.com/vestibule/vestibule/vestibuletest"
)

// serve is upstream's start-up, with the lines that an adopter adds marked as ours.
func serve(ctx context.Context, listener net.Listener, args []string, theirs ...func(*genericoptions.RecommendedOptions)) error {
	o := server.NewWardleServerOptions(io.Discard, io.Discard)
	o.ComponentGlobalsRegistry = compatibility.NewComponentGlobalsRegistry()
	o.RecommendedOptions.SecureServing.Listener = listener
	for _, configure := range theirs {
		configure(o.RecommendedOptions)
	}
	flags := server.NewCommandStartWardleServer(ctx, o, true).Flags()
	gate := options.AddTo(o.RecommendedOptions.Admission, flags) // ours
	if err := flags.Parse(args); err != nil {
		return err
	}
	if err := o.Complete(); err != nil { // It registers BanFlunder.
		return err
	}
	config, err := o.Config()
	if err != nil {
		return err
	}
	config.GenericConfig.BuildHandlerChainFunc = chainOfTheirOwn
	err = gate.Install(config.GenericConfig) // ours
	if err != nil {
		return err
	}
	s, err := config.Complete().New()
	if err != nil {
		return err
	}
	s.GenericAPIServer.AddPostStartHookOrDie("start-sample-server-informers", func(hook genericserver.PostStartHookContext) error {
		o.SharedInformerFactory.Start(hook.Done())
		return nil
	})
	return s.GenericAPIServer.PrepareRun().RunWithContext(ctx)
}

// chainOfTheirOwn stands for a filter that the server had before it adopted the library.
func chainOfTheirOwn(api http.Handler, c *genericserver.Config) http.Handler {
	return genericserver.DefaultBuildHandlerChain(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		warning.AddWarning(req.Context(), "", "their filter")
		api.ServeHTTP(w, req)
	}), c)
}

func TestREADMEHasTheSameLines(t *testing.T) {
	source, err := os.ReadFile("adoption_test.go")
	testkit.Must(t, err)
	var ours []string
	for line := range strings.Lines(string(source)) {
		if code, marked := strings.CutSuffix(strings.TrimSpace(line), "// ours"); marked {
			ours = append(ours, strings.TrimSpace(code))
		}
	}
	if len(ours) == 0 || len(ours)+1 > 5 {
		t.Errorf("adoption takes an import and %d lines, want at most 5 in all", len(ours))
	}

	readme, err := os.ReadFile("../../../README.md")
	testkit.Must(t, err)
	parts := strings.Split(string(readme), "<!-- adoption -->")
	if len(parts) != 3 {
		t.Fatalf("the README has %d adoption markers, want 2", len(parts)-1)
	}
	var shown []string
	for line := range strings.Lines(parts[1]) {
		code, _, _ := strings.Cut(line, "//")
		if code = strings.TrimSpace(code); code != "" && !strings.HasPrefix(code, "```") {
			shown = append(shown, code)
		}
	}
	if diff := cmp.Diff(ours, shown); diff != "" {
		t.Errorf("lines (-tested +README):\n%s", diff)
	}
}

func TestFlundersAreGated(t *testing.T) {
	config := start(t, vestibuletest.Start(t, vestibuletest.Config{}), "/readyz")
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	flunderClient := versioned.NewForConfigOrDie(config).WardleV1alpha1()
	flunders := flunderClient.Flunders(metav1.NamespaceDefault)
	watcher, err := flunders.Watch(ctx, metav1.ListOptions{})
	testkit.Must(t, err)
	defer watcher.Stop()

	stopped := make(chan error, 1)
	go func() {
		stopped <- runner.Run(ctx, config, runner.New("link.example.com", wardle.SchemeGroupVersion.WithResource("flunders"),
			func(ctx context.Context, req *runner.Request, f *wardle.Flunder) error {
				if list, err := flunders.List(ctx, metav1.ListOptions{}); err != nil || len(list.Items) > 0 {
					t.Errorf("while the Flunder is pending, a list returns %v, %v", list, err)
				}
				if _, err := flunders.Get(ctx, f.Name, metav1.GetOptions{}); apierrors.ReasonForError(err) != initialization.ReasonUninitialized {
					t.Errorf("while the Flunder is pending, a get returns %v", err)
				}
				f.Spec = wardle.FlunderSpec{Reference: req.Creator.Username, ReferenceType: new(wardle.FischerReferenceType)}
				return nil
			}))
	}()
	defer func() {
		cancel()
		testkit.Must(t, <-stopped)
	}()

	created, err := flunders.Create(ctx, &wardle.Flunder{ObjectMeta: metav1.ObjectMeta{Name: "fresh"}}, metav1.CreateOptions{})
	testkit.Must(t, err)
	if created.Spec.Reference != "alice" || initialization.IsPending(created) {
		t.Errorf("the create returned %+v, want the finished Flunder", created)
	}
	warnings := flunderClient.RESTClient().Post().Namespace(metav1.NamespaceDefault).Resource("flunders").Param("dryRun", metav1.DryRunAll).
		Body(&wardle.Flunder{ObjectMeta: metav1.ObjectMeta{Name: "other"}}).Do(ctx).Warnings()
	if !slices.ContainsFunc(warnings, func(w utilnet.WarningHeader) bool { return w.Text == "their filter" }) {
		t.Errorf("the warnings are %v, so the server's own handler chain is gone", warnings)
	}
	event := <-watcher.ResultChan()
	if seen, ok := event.Object.(*wardle.Flunder); !ok || event.Type != watch.Added || seen.ResourceVersion != created.ResourceVersion {
		t.Errorf("the watcher's first event is %+v, want the finished Flunder", event)
	}
}

const configuration = `
apiVersion: vestibule.dev/v1alpha1
kind: InitializerConfiguration
metadata: {name: flunders}
initializers:
- name: link.example.com
  rules: [{apiGroups: [wardle.example.com], apiVersions: ["*"], resources: [flunders]}]
`

// start runs the server with a standalone one as its host. It returns an administrator's configuration once the probe passes.
func start(t *testing.T, host *vestibuletest.Server, probe string, theirs ...func(*genericoptions.RecommendedOptions)) *rest.Config {
	dir := t.TempDir()
	etcd, err := embeddedetcd.Start(t.Context(), filepath.Join(dir, "etcd"))
	testkit.Must(t, err)
	t.Cleanup(func() { testkit.Must(t, etcd.Close()) })
	ca, err := cluster.NewCA(dir, "ca")
	testkit.Must(t, err)
	serving, err := ca.Serving("wardle")
	testkit.Must(t, err)
	alice, err := ca.Client("alice", user.SystemPrivilegedGroup)
	testkit.Must(t, err)
	file := filepath.Join(dir, "initializers.yaml")
	testkit.Must(t, os.WriteFile(file, []byte(configuration), 0o600))
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.Must(t, err)

	running, stop := context.WithCancelCause(t.Context())
	stopped := make(chan error, 1)
	go func() {
		err := serve(running, listener, []string{
			"--initializer-config", file, "--etcd-servers", etcd.URL(),
			"--tls-cert-file", serving.CertFile, "--tls-private-key-file", serving.KeyFile, "--client-ca-file", ca.File,
			"--kubeconfig", host.Kubeconfig(), "--authentication-kubeconfig", host.Kubeconfig(), "--authorization-kubeconfig", host.Kubeconfig(),
			"--enable-priority-and-fairness=false",
		}, theirs...)
		stop(err)
		stopped <- err
	}()
	t.Cleanup(func() { testkit.Must(t, <-stopped) })

	config := &rest.Config{Host: "https://" + listener.Addr().String()}
	config.CAFile, config.CertFile, config.KeyFile = ca.File, alice.CertFile, alice.KeyFile
	ready := cluster.Answers(config, probe)
	var notReady error
	if wait.PollUntilContextTimeout(running, 50*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		notReady = ready(ctx)
		return notReady == nil, nil
	}) != nil {
		t.Fatalf("the server is not ready: %v", notReady)
	}
	return config
}
