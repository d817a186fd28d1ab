// Command custom-server is a standalone API server with a resource and an admission plugin of its own.
//
//	go run . --admission-control-config-file=admission.yaml
//	kubectl --kubeconfig=.vestibule/admin.kubeconfig get databases
package main

import (
	"cmp"
	"context"
	"embed"
	"fmt"
	"log"
	"os"

	"github.com/spf13/pflag"
	"k8s.io/apiserver/pkg/server"

	"github.com/vestibule/vestibule/admit"
	"github.com/vestibule/vestibule/standalone"
)

//go:embed crds
var crds embed.FS

var databases = admit.Resource{Group: "example.com", Version: "v1", Names: []string{"databases"}}

// database needs only the fields that the plugin uses. The others are kept.
type database struct {
	Spec struct {
		Gigabytes int `json:"gigabytes,omitempty"`
	} `json:"spec"`
}

// config is the plugin's section of --admission-control-config-file.
type config struct {
	DefaultGigabytes int `json:"defaultGigabytes"`
}

func databaseSize(c config) ([]admit.Admitter, error) {
	if c.DefaultGigabytes < 0 {
		return nil, fmt.Errorf("defaultGigabytes is %d, and must not be negative", c.DefaultGigabytes)
	}
	return []admit.Admitter{
		admit.Mutate(databases, func(_ context.Context, _ *admit.Request, db, old *database) error {
			if old == nil {
				db.Spec.Gigabytes = cmp.Or(db.Spec.Gigabytes, c.DefaultGigabytes, 10)
			}
			return nil
		}),
		admit.Validate(databases, func(_ context.Context, _ *admit.Request, db, old *database) error {
			if old != nil && db.Spec.Gigabytes < old.Spec.Gigabytes {
				return fmt.Errorf("spec.gigabytes cannot shrink from %d", old.Spec.Gigabytes)
			}
			return nil
		}),
	}, nil
}

func run(ctx context.Context, args []string) error {
	o := standalone.NewOptions()
	o.CRDs = crds
	o.Admission.Register("DatabaseSize", admit.ConfiguredPlugin(databaseSize))

	flags := pflag.NewFlagSet("custom-server", pflag.ExitOnError)
	o.AddFlags(flags)
	if err := flags.Parse(args); err != nil {
		return err
	}
	return o.Run(ctx)
}

func main() {
	if err := run(server.SetupSignalContext(), os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}
