package test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	examplev1 "github.com/vestibule/vestibule/examples/operator/api/v1"
	"github.com/vestibule/vestibule/initialization"
)

const operatorNamespace = "operator-system"

func TestOperator(t *testing.T) {
	t.Parallel()
	bin := t.TempDir()
	if out, err := exec.CommandContext(t.Context(), "go", "build", "-o", bin, "../cmd", "github.com/vestibule/vestibule/cmd/vestibule").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	operator := filepath.Join(bin, "cmd")
	t.Run("vestibuletest", func(t *testing.T) { testOperator(t, operator, startTestServer(t).Kubeconfig()) })
	t.Run("vestibule serve", func(t *testing.T) { testOperator(t, operator, serve(t, filepath.Join(bin, "vestibule"))) })
}

func testOperator(t *testing.T, program, kubeconfig string) {
	ctx, volumes := t.Context(), t.TempDir()
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	must(t, err)
	c := newClient(t, config)
	create(t, c, read(t, "../config/rbac/role.yaml"))
	port, certDir := configureWebhooks(t, c)
	run(t, program, "--kubeconfig", asServiceAccount(t, c, kubeconfig), "--volumes", volumes, "--service-delay=100ms",
		fmt.Sprint("--webhook-port=", port), "--webhook-cert-path", certDir)

	db := database("orders", 10)
	key := client.ObjectKeyFromObject(db)
	must(t, c.Create(ctx, db))
	equal(t, "the version", "17", db.Spec.Version)
	if !slices.Contains(db.Finalizers, examplev1.Finalizer) {
		t.Errorf("the create returned the finalizers %v", db.Finalizers)
	}
	volume := filepath.Join(volumes, string(db.UID))
	_, err = os.Stat(volume)
	must(t, err)
	awaitSize := func(sizeMiB int64) {
		t.Helper()
		until(t, "the database is ready", func() bool {
			return c.Get(ctx, key, db) == nil && db.Status.SizeMiB == sizeMiB && meta.IsStatusConditionTrue(db.Status.Conditions, examplev1.ConditionReady)
		})
		info, err := os.Stat(volume)
		must(t, err)
		equal(t, "the volume's size", sizeMiB<<20, info.Size())
	}
	awaitSize(10)

	lease := &coordinationv1.Lease{}
	must(t, c.Get(ctx, client.ObjectKey{Namespace: operatorNamespace, Name: "database-operator.example.com"}, lease))
	equal(t, "the lease is held", true, *lease.Spec.HolderIdentity != "")

	secret := &corev1.Secret{}
	must(t, c.Get(ctx, key, secret))
	must(t, c.Delete(ctx, secret))
	until(t, "the Secret is back", func() bool { return c.Get(ctx, key, secret) == nil })
	equal(t, "it is owned, and has a password", true, metav1.IsControlledBy(secret, db) && len(secret.Data["password"]) > 0)

	must(t, resize(ctx, c, db, 20))
	refused(t, resize(ctx, c, db, 5), initialization.CauseCheckRejected, "cannot shrink")
	awaitSize(20)
	equal(t, "the size after a rejected change", 20, db.Spec.SizeMiB)
	for _, reason := range []string{"PasswordIssued", "Resized"} {
		until(t, "there is an Event "+reason, func() bool {
			events := &corev1.EventList{}
			return c.List(ctx, events, client.MatchingFields{"involvedObject.uid": string(db.UID), "reason": reason}) == nil && len(events.Items) > 0
		})
	}

	refused(t, c.Create(ctx, database("huge", 2000)), initialization.CauseCheckRejected, "at most 1024")
	must(t, c.Delete(ctx, db))
	until(t, "the database and its Secret are gone", func() bool {
		return apierrors.IsNotFound(c.Get(ctx, key, db)) && apierrors.IsNotFound(c.Get(ctx, key, secret))
	})
	until(t, "neither database has a volume", func() bool {
		left, err := os.ReadDir(volumes)
		return err == nil && len(left) == 0
	})
}

// asServiceAccount returns a copy of a kubeconfig that has the operator's token.
func asServiceAccount(t *testing.T, c client.Client, kubeconfig string) string {
	account, request := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: operatorNamespace, Name: "controller-manager"}}, &authenticationv1.TokenRequest{}
	must(t, c.SubResource("token").Create(t.Context(), account, request))
	config, err := clientcmd.LoadFromFile(kubeconfig)
	must(t, err)
	for name := range config.AuthInfos {
		config.AuthInfos[name] = &clientcmdapi.AuthInfo{Token: request.Status.Token}
	}
	file := filepath.Join(t.TempDir(), "kubeconfig")
	must(t, clientcmd.WriteToFile(*config, file))
	return file
}

// serve starts vestibule serve, and returns its kubeconfig when it is ready.
func serve(t *testing.T, program string) string {
	dir := t.TempDir()
	run(t, program, "serve", "--crds", crds, "--data-dir", dir, fmt.Sprint("--secure-port=", freePort(t)))
	kubeconfig := filepath.Join(dir, "admin.kubeconfig")
	until(t, "the server is ready", func() bool {
		config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
		return err == nil && discovery.NewDiscoveryClientForConfigOrDie(config).RESTClient().Get().AbsPath("/readyz").Do(t.Context()).Error() == nil
	})
	return kubeconfig
}

// run starts a program, and interrupts it at the end of the test, before whatever was started earlier.
func run(t *testing.T, program string, args ...string) {
	var log bytes.Buffer
	cmd := exec.Command(program, args...)
	cmd.Stderr = &log
	must(t, cmd.Start())
	t.Cleanup(func() {
		defer time.AfterFunc(time.Minute, func() { _ = cmd.Process.Kill() }).Stop()
		if err := errors.Join(cmd.Process.Signal(os.Interrupt), cmd.Wait()); err != nil || t.Failed() {
			t.Errorf("%s ended with %v, and logged:\n%s", filepath.Base(program), err, &log)
		}
	})
}
