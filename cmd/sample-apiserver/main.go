// Command sample-apiserver serves Workloads, behind a host cluster or on its own.
package main

import (
	"os"

	"k8s.io/apiserver/pkg/server"
	"k8s.io/component-base/cli"

	"github.com/vestibule/vestibule/internal/sample/command"
)

func main() {
	cmd := command.New(os.Args[1:])
	cmd.SetContext(server.SetupSignalContext())
	os.Exit(cli.Run(cmd))
}
