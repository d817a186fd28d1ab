package main

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/apiserver/pkg/authentication/request/x509"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"

	"github.com/vestibule/vestibule/internal/catalog"
	"github.com/vestibule/vestibule/internal/catalog/descriptor"
)

// selfContained returns the plugins that read nothing but the review. Any other answers with the
// webhook's own rights: to whoever sends a review it shows a namespace's presets, or charges a quota.
func selfContained() []string {
	return slices.Sorted(slices.Values(namesOf(slices.DeleteFunc(catalog.Plugins(), func(d descriptor.Descriptor) bool { return !d.SelfContained }))))
}

// callers says who may send reviews.
type callers struct {
	caFile    string
	names     []string
	anonymous bool
}

func (c *callers) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&c.caFile, "client-ca-file", "", "The authority of the API server's client certificate, which is reloaded when it changes. "+
		"Required for any plugin but "+strings.Join(selfContained(), ", ")+".")
	flags.StringSliceVar(&c.names, "client-names", []string{"kube-apiserver"}, "The common names that the client certificate may have.")
	flags.BoolVar(&c.anonymous, "allow-anonymous-callers", false,
		"In place of --client-ca-file, let whoever reaches the port act with the plugins' rights. For a network that admits only the API server.")
}

// guard wraps the handler of the plugins' reviews. It also returns the authority to ask clients for, if any.
func (c *callers) guard(reviews http.Handler, plugins []string) (http.Handler, dynamiccertificates.CAContentProvider, error) {
	privileged := slices.DeleteFunc(slices.Clone(plugins), func(name string) bool { return catalog.Find(name).SelfContained })
	switch {
	case c.caFile == "" && (c.anonymous || len(privileged) == 0):
		return reviews, nil, nil
	case c.caFile == "":
		return nil, nil, fmt.Errorf("set --client-ca-file, and give the API server a client certificate: "+
			"otherwise any caller could read or write with the rights of %s", strings.Join(privileged, ", "))
	case c.anonymous:
		return nil, nil, errors.New("set --client-ca-file or --allow-anonymous-callers, not both")
	case len(c.names) == 0:
		return nil, nil, errors.New("set --client-names to the common name of the API server's client certificate")
	}
	authority, err := dynamiccertificates.NewDynamicCAContentFromFile("client-ca", c.caFile)
	if err != nil {
		return nil, nil, fmt.Errorf("--client-ca-file: %w", err)
	}
	// The name matters because a cluster's own authority also signs for every node and user.
	certificates := x509.NewDynamic(authority.VerifyOptions, x509.CommonNameUserConversion)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if caller, ok, _ := certificates.AuthenticateRequest(r); !ok || !slices.Contains(c.names, caller.User.GetName()) {
			http.Error(w, "present a client certificate that --client-ca-file signed, for a name in --client-names", http.StatusUnauthorized)
			return
		}
		reviews.ServeHTTP(w, r)
	}), authority, nil
}
