package main

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/healthz"
	genericoptions "k8s.io/apiserver/pkg/server/options"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
)

// drainTime is how long reviews in flight get at shutdown. It is a webhook's default timeout.
const drainTime = 10 * time.Second

func serve(ctx context.Context, s *settings, kubeconfig string, serving *genericoptions.SecureServingOptions, from callers) error {
	cluster, err := clusterConfig(kubeconfig)
	if err != nil {
		return err
	}
	// The plugins outlive the signal, for the reviews in flight.
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	w, err := s.build(running, cluster)
	if err != nil {
		return err
	}
	reviews, authority, err := from.guard(w, namesOf(w.plugins))
	if err != nil {
		return err
	}
	var info *server.SecureServingInfo
	if err := serving.ApplyTo(&info); err != nil {
		return err
	}
	info.ClientCA = authority

	w.informers.Start(running.Done())
	mux := http.NewServeMux()
	mux.Handle("/", reviews)
	healthz.InstallLivezHandler(mux)
	healthz.InstallReadyzHandler(mux, healthz.NamedCheck("caches", healthz.NewInformerSyncHealthz(w.informers).Check))

	klog.FromContext(ctx).Info("Serving admission plugins", "plugins", namesOf(w.plugins))
	drained, _, err := info.Serve(mux, drainTime, ctx.Done())
	if err != nil {
		return err
	}
	<-drained
	return nil
}

func clusterConfig(kubeconfig string) (*rest.Config, error) {
	if kubeconfig != "" {
		return clientcmd.BuildConfigFromFlags("", kubeconfig)
	}
	config, err := rest.InClusterConfig()
	if err != nil {
		return nil, fmt.Errorf("set --kubeconfig, or run in a cluster: %w", err)
	}
	return config, nil
}
