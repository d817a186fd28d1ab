package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/vestibule/vestibule/internal/server/heap"
	"github.com/vestibule/vestibule/standalone"
)

const description = `Serves custom resources behind Vestibule's admission chain and initializers, until it gets SIGTERM or Ctrl-C.

It needs nothing else: it keeps an embedded etcd, a certificate and admin.kubeconfig in --data-dir.`

func newServe() *cobra.Command {
	var crds string
	o := standalone.NewOptions()
	cmd := &cobra.Command{
		Use:     "serve",
		Short:   "Run the server",
		Long:    description,
		Example: "  vestibule serve --crds=config/crd/bases\n  kubectl --kubeconfig=.vestibule/admin.kubeconfig api-resources",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.Flags().Changed("crds") {
				// An error from within the tree would call the directory ".".
				if _, err := os.ReadDir(crds); err != nil {
					return fmt.Errorf("--crds must name a directory: %w", err)
				}
				o.CRDs = os.DirFS(crds)
			}
			heap.KeepHeadroom()
			return o.Run(cmd.Context())
		},
	}
	cmd.Flags().StringVar(&crds, "crds", "", "A directory of YAML or JSON files. The CustomResourceDefinitions in it, and below it, are created or updated at each start.")
	o.AddFlags(cmd.Flags())
	return cmd
}
