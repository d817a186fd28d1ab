// Command webhook is an admission webhook for any Kubernetes cluster. It labels
// each new config map with its namespace's name, and protects labelled ones from deletion.
//
// Once it listens, it prints its webhook configurations, for "kubectl apply -f".
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"net"
	"net/http"
	"os"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/cli-runtime/pkg/printers"

	"github.com/vestibule/vestibule/admit"
)

func configMaps(operations ...admission.Operation) admit.Resource {
	return admit.Resource{Version: "v1", Names: []string{"configmaps"}, Operations: operations}
}

func labelTeam(_ context.Context, req *admit.Request, obj, _ *corev1.ConfigMap) error {
	metav1.SetMetaDataLabel(&obj.ObjectMeta, "example.com/team", req.Namespace)
	return nil
}

func protect(_ context.Context, _ *admit.Request, obj, _ *corev1.ConfigMap) error {
	if obj.Labels["example.com/protected"] == "true" {
		return errors.New("remove the label example.com/protected first")
	}
	return nil
}

func main() {
	listen := flag.String("listen", "127.0.0.1:9443", "The address to serve on, at which the API server reaches it")
	certFile := flag.String("tls-cert-file", "tls.crt", "The serving certificate")
	keyFile := flag.String("tls-private-key-file", "tls.key", "Its key")
	caFile := flag.String("ca-file", "tls.crt", "The certificate that signed it")
	flag.Parse()

	handler := &admit.Handler{}
	check(handler.Add("team.example.com", admit.Mutate(configMaps(admission.Create), labelTeam)))
	check(handler.Add("protect.example.com", admit.Validate(configMaps(admission.Delete), protect)))

	ca, err := os.ReadFile(*caFile)
	check(err)
	listener, err := net.Listen("tcp", *listen)
	check(err)
	mutating, validating := handler.Configurations("example", registrationv1.WebhookClientConfig{URL: new("https://" + listener.Addr().String()), CABundle: ca})
	// Kubernetes publishes config maps of its own, and deletes a namespace's. That goes on while this is down.
	mutating.Webhooks[0].MatchConditions = []registrationv1.MatchCondition{admit.NotByControlPlane()}
	validating.Webhooks[0].MatchConditions = []registrationv1.MatchCondition{admit.NotByControlPlane()}
	printer := &printers.YAMLPrinter{}
	check(printer.PrintObj(mutating, os.Stdout))
	check(printer.PrintObj(validating, os.Stdout))
	check(os.Stdout.Close()) // so that it can be piped into kubectl

	server := &http.Server{Handler: handler, ReadTimeout: 30 * time.Second}
	check(server.ServeTLS(listener, *certFile, *keyFile))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
