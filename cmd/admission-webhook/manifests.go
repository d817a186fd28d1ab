package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/yaml"

	"github.com/vestibule/vestibule/apis"
	"github.com/vestibule/vestibule/internal/catalog/descriptor"
	"github.com/vestibule/vestibule/internal/codec/manifest"
)

// installation says how the cluster reaches the webhooks.
type installation struct {
	name, url, service, caFile string
	exempt                     []string
}

func newManifestsCommand(s *settings) *cobra.Command {
	var in installation
	command := &cobra.Command{
		Use:   "manifests",
		Short: "Print the webhook configurations, ClusterRole and CRD that the plugins need",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			w, err := s.build(command.Context(), &rest.Config{}) // never called: no informer starts
			if err != nil {
				return err
			}
			return in.print(command.OutOrStdout(), w)
		},
	}
	flags := command.Flags()
	flags.StringVar(&in.name, "name", "vestibule-plugins", "The name of the configurations and of the ClusterRole.")
	flags.StringVar(&in.url, "url", "", "The https URL at which the cluster reaches the webhooks.")
	flags.StringVar(&in.service, "service", "", "In place of --url, the NAMESPACE/NAME of a Service whose port 443 leads to them.")
	flags.StringVar(&in.caFile, "ca-file", "", "The authority that signed the serving certificate.")
	flags.StringSliceVar(&in.exempt, "exempt-namespaces", []string{metav1.NamespaceSystem},
		"Namespaces whose requests skip the plugins, except DenyEscalatingExec and OwnerReferencesPermissionEnforcement. "+
			"The Service's always does, so that its pods can start while none of them runs.")
	return command
}

func (in installation) client() (client registrationv1.WebhookClientConfig, err error) {
	namespace, name, _ := strings.Cut(in.service, "/")
	root, urlErr := url.Parse(in.url)
	switch {
	case in.service == "" && urlErr == nil && root.Scheme == "https" && root.Host != "":
		client.URL = &in.url
	case in.url == "" && namespace != "" && name != "":
		client.Service = &registrationv1.ServiceReference{Namespace: namespace, Name: name}
	default:
		return client, errors.New("set either --url to an https URL, or --service to NAMESPACE/NAME")
	}
	if in.caFile != "" {
		if client.CABundle, err = readCertificates(in.caFile); err != nil {
			return client, fmt.Errorf("--ca-file: %w", err)
		}
	}
	return client, nil
}

// readCertificates leaves out whatever else the file holds, such as a key.
func readCertificates(name string) ([]byte, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	text, err := io.ReadAll(manifest.Text(file))
	if err != nil {
		return nil, err
	}
	certificates, err := cert.ParseCertsPEM(text)
	if err != nil {
		return nil, err
	}
	return cert.EncodeCertificates(certificates...)
}

func (in installation) exemptNamespaces(service *registrationv1.ServiceReference) []string {
	exempt := strings.Fields(strings.Join(in.exempt, " "))
	if service != nil && !slices.Contains(exempt, service.Namespace) {
		exempt = append(exempt, service.Namespace)
	}
	return exempt
}

func (in installation) print(out io.Writer, w *webhooks) error {
	client, err := in.client()
	if err != nil {
		return err
	}
	role := &rbacv1.ClusterRole{
		TypeMeta:   metav1.TypeMeta{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: "ClusterRole"},
		ObjectMeta: metav1.ObjectMeta{Name: in.name},
	}
	filters := map[string]descriptor.Filter{}
	for _, plugin := range w.plugins {
		role.Rules = append(role.Rules, plugin.PolicyRules(w.workloads.Declared())...)
		if plugin.Narrow == nil {
			plugin.Narrow = descriptor.ChangesOutsideExemptNamespaces
		}
		filters[webhookName(plugin.Name)] = plugin.Narrow(in.exemptNamespaces(client.Service))
	}
	// An empty configuration is printed too: applying it takes out the plugins of an earlier choice.
	mutating, validating := w.Configurations(in.name, client)
	for i := range mutating.Webhooks {
		hook := &mutating.Webhooks[i]
		hook.NamespaceSelector, hook.MatchConditions = filters[hook.Name].Namespaces, filters[hook.Name].Conditions
	}
	for i := range validating.Webhooks {
		hook := &validating.Webhooks[i]
		hook.NamespaceSelector, hook.MatchConditions = filters[hook.Name].Namespaces, filters[hook.Name].Conditions
	}

	var documents []string
	for _, plugin := range w.plugins {
		if plugin.CRD != "" {
			crd, err := fs.ReadFile(apis.CRDs, plugin.CRD)
			if err != nil {
				return err
			}
			documents = append(documents, string(crd))
		}
	}
	for _, obj := range []runtime.Object{role, mutating, validating} {
		document, err := yaml.Marshal(obj)
		if err != nil {
			return err
		}
		documents = append(documents, string(document))
	}
	_, err = io.WriteString(out, strings.Join(documents, "---\n"))
	return err
}
