// Command cmd is an operator for a database service.
package main

import (
	"errors"
	"flag"
	"os"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	examplev1 "github.com/vestibule/vestibule/examples/operator/api/v1"
	"github.com/vestibule/vestibule/examples/operator/internal/controller"
	"github.com/vestibule/vestibule/examples/operator/internal/initializer"
	"github.com/vestibule/vestibule/examples/operator/internal/service"
	webhookv1 "github.com/vestibule/vestibule/examples/operator/internal/webhook/v1"
)

func main() {
	options := ctrl.Options{Scheme: runtime.NewScheme(), LeaderElectionID: "database-operator.example.com", LeaderElectionReleaseOnCancel: true}
	var (
		webhooks webhook.Options
		volumes  service.Service
		logs     zap.Options
	)
	flag.BoolVar(&options.LeaderElection, "leader-elect", true, "Reconcile only while holding a lease.")
	flag.StringVar(&options.LeaderElectionNamespace, "leader-election-namespace", "operator-system", "The namespace of that lease.")
	flag.StringVar(&options.Metrics.BindAddress, "metrics-bind-address", "0", "Where to serve metrics, or 0 for nowhere.")
	flag.StringVar(&webhooks.Host, "webhook-host", "127.0.0.1", "The address of the webhooks.")
	flag.IntVar(&webhooks.Port, "webhook-port", 9443, "The port of the webhooks.")
	flag.StringVar(&webhooks.CertDir, "webhook-cert-path", "", "The directory with their tls.crt and tls.key.")
	flag.StringVar(&volumes.Dir, "volumes", "volumes", "The directory in which the service keeps its volumes.")
	flag.DurationVar(&volumes.Delay, "service-delay", 2*time.Second, "How long each call to the service takes.")
	logs.BindFlags(flag.CommandLine)
	flag.Parse()
	ctrl.SetLogger(zap.New(zap.UseFlagOptions(&logs)))
	options.WebhookServer = webhook.NewServer(webhooks)

	if err := run(options, &volumes); err != nil {
		ctrl.Log.Error(err, "The operator has stopped")
		os.Exit(1)
	}
}

func run(options ctrl.Options, volumes *service.Service) error {
	if err := errors.Join(clientgoscheme.AddToScheme(options.Scheme), examplev1.AddToScheme(options.Scheme)); err != nil {
		return err
	}
	mgr, err := ctrl.NewManager(ctrl.GetConfigOrDie(), options)
	if err != nil {
		return err
	}
	reconciler := &controller.DatabaseReconciler{
		Client: mgr.GetClient(), Scheme: mgr.GetScheme(), Service: volumes,
		Recorder:     mgr.GetEventRecorder("database-operator"),
		CoreRecorder: mgr.GetEventRecorderFor("database-operator"), //nolint:staticcheck // Most operators still use it.
	}
	if err := errors.Join(
		reconciler.SetupWithManager(mgr),
		webhookv1.SetupDatabaseWebhookWithManager(mgr, volumes),
		initializer.SetupWithManager(mgr, volumes),
	); err != nil {
		return err
	}
	return mgr.Start(ctrl.SetupSignalHandler())
}
