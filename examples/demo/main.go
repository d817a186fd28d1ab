// Command demo starts a standalone server in a temporary folder, creates and edits a Workload behind
// an initializer and two checks, and prints what everyone sees. It fails if that is not what it should be.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/vestibule/vestibule/initialization/runner"
	"github.com/vestibule/vestibule/internal/sample"
	"github.com/vestibule/vestibule/standalone"
	"github.com/vestibule/vestibule/vestibuletest"
)

const timeLimit = 2 * time.Minute

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "\nThe demo failed:", err)
		os.Exit(1)
	}
}

func run() (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	fmt.Println("Starting an API server and its etcd in a temporary folder.")
	server, err := vestibuletest.New(vestibuletest.Config{APIs: []standalone.API{sample.API()}, Admission: sample.ConfigureAdmission})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, server.Stop()) }()

	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithTimeout(ctx, timeLimit)
	defer cancel()

	if err := setUp(ctx, server.Admin()); err != nil {
		return err
	}
	fmt.Printf(`
Workloads now wait for an initializer and two checks:
  %s adds a logging container to a new one.
  %s scans the images, and refuses any from outside %s.
  %s is Bob's approval.
Alice writes Workloads. The watcher is an ordinary client, like any controller.
`, sidecarName, scanName, trustedRegistry, approvalName)

	log := &timeline{}
	start := func(run func() error) {
		running.Go(func() {
			if err := run(); err != nil {
				fmt.Fprintln(os.Stderr, err)
				cancel()
			}
		})
	}
	start(func() error {
		return runner.Run(ctx, server.Admin(), runner.New(sidecarName, workloads, injectSidecar(log)))
	})
	start(func() error {
		return runner.RunChecks(ctx, server.User(scanner), runner.NewCheck(scanName, workloads, scanImages(log)))
	})
	s, err := newStory(ctx, log, server.User(creator), server.User(approver))
	if err != nil {
		return err
	}
	if err := s.tell(ctx); err != nil {
		return err
	}
	fmt.Println(`
The watcher saw only images that the scan and Bob had passed.
Next: "make run" leaves a server up for kubectl, and docs/tutorial.md builds one of your own.`)
	return nil
}
