// Command server is the sample server, in the variants that the load driver compares.
// Its first argument names the variant, and the rest are the sample server's.
package main

import (
	"fmt"
	"os"

	"k8s.io/apiserver/pkg/server"
	"k8s.io/component-base/cli"

	"github.com/vestibule/vestibule/internal/sample/command"
	"github.com/vestibule/vestibule/options"
	"github.com/vestibule/vestibule/test/load/internal/work"
)

var variants = map[string]func(*options.AdmissionOptions){
	"shipped": func(*options.AdmissionOptions) {},
	"compiled-in": func(o *options.AdmissionOptions) {
		for _, initializer := range work.Initializers(work.Steps(3)) {
			o.AddInitializer(initializer)
		}
	},
}

func main() {
	if len(os.Args) < 2 || variants[os.Args[1]] == nil {
		fmt.Fprintln(os.Stderr, "usage: server shipped|compiled-in [flags of sample-apiserver]")
		os.Exit(2)
	}
	cmd := command.New(os.Args[2:], variants[os.Args[1]])
	cmd.SetContext(server.SetupSignalContext())
	os.Exit(cli.Run(cmd))
}
