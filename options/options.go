// Package options wires Vestibule into an API server.
package options

import (
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/server"
	genericoptions "k8s.io/apiserver/pkg/server/options"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
)

// AdmissionOptions takes the place of upstream's admission options.
type AdmissionOptions struct {
	genericoptions.AdmissionOptions
}

// NewAdmissionOptions returns the recommended plugins in the recommended order.
func NewAdmissionOptions() *AdmissionOptions {
	return &AdmissionOptions{AdmissionOptions: *genericoptions.NewAdmissionOptions()}
}

// ApplyTo builds the admission chain and sets it on the config.
func (o *AdmissionOptions) ApplyTo(c *server.RecommendedConfig, pluginInitializers ...admission.PluginInitializer) error {
	client, err := kubernetes.NewForConfig(c.ClientConfig)
	if err != nil {
		return err
	}
	dynamicClient, err := dynamic.NewForConfig(c.ClientConfig)
	if err != nil {
		return err
	}
	return o.AdmissionOptions.ApplyTo(&c.Config, c.SharedInformerFactory, client, dynamicClient, c.FeatureGate, c.EffectiveVersion, pluginInitializers...)
}
