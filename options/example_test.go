package options_test

import (
	"fmt"
	"io"

	"github.com/spf13/pflag"
	"k8s.io/apiserver/pkg/admission"

	"github.com/vestibule/vestibule/options"
)

func Example() {
	o := options.NewAdmissionOptions()
	o.Register("Billing", func(io.Reader) (admission.Interface, error) { return admission.NewHandler(admission.Create), nil })
	o.RequiredPlugins.Insert("Billing")

	flags := pflag.NewFlagSet("server", pflag.ExitOnError)
	o.AddFlags(flags)
	_ = flags.Parse([]string{"--disable-admission-plugins=Billing"})

	// With good flags, a server goes on to call o.ApplyTo(config).
	fmt.Println(o.Validate())
	// Output: [--disable-admission-plugins names ["Billing"], which this server requires]
}
