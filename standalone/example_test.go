package standalone_test

import (
	"log"
	"os"

	"github.com/spf13/pflag"
	"k8s.io/apiserver/pkg/server"

	"github.com/vestibule/vestibule/standalone"
)

// A complete server for the custom resources that the directory crds defines.
func Example() {
	o := standalone.NewOptions()
	o.CRDs = os.DirFS("crds")
	o.AddFlags(pflag.CommandLine)
	pflag.Parse()
	if err := o.Run(server.SetupSignalContext()); err != nil {
		log.Fatal(err)
	}
}
