// Command demo starts a standalone server in a temporary folder, creates two Workloads behind
// two initializers, and prints what everyone sees. It fails if that is not what it should be.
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
Every new Workload now waits for two initializers:
  1. %s adds a logging container.
  2. %s scans the images, and refuses any from outside %s.
Alice creates Workloads. The watcher is an ordinary client, like any controller.
`, sidecarName, imagesName, trustedRegistry)

	log := &timeline{}
	running.Go(func() {
		err := runner.Run(ctx, server.Admin(),
			runner.New(sidecarName, workloads, injectSidecar(log)),
			runner.New(imagesName, workloads, checkImages(log)))
		if err != nil {
			fmt.Fprintln(os.Stderr, err)
			cancel()
		}
	})
	s, err := newStory(ctx, log, server.User(creator))
	if err != nil {
		return err
	}
	if err := s.tell(ctx); err != nil {
		return err
	}
	fmt.Println(`
The watcher saw "web" only when it was finished, and never saw "miner".
Next: "make run" leaves a server up for kubectl, and docs/tutorial.md shows how to write an initializer.`)
	return nil
}
