package vestibuletest

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"sync"

	"k8s.io/klog/v2"
)

const logVariable = "VESTIBULE_TEST_LOG"

// configureLogs runs once, because most of k8s.io/apiserver logs through klog's globals.
var configureLogs = sync.OnceValue(func() error {
	flags := flag.NewFlagSet("klog", flag.ContinueOnError)
	klog.InitFlags(flags)
	if verbosity := os.Getenv(logVariable); verbosity != "" {
		if err := flags.Set("v", verbosity); err != nil {
			return fmt.Errorf("%s must be a number: %w", logVariable, err)
		}
		return nil
	}
	klog.SetOutput(io.Discard)
	return errors.Join(flags.Set("logtostderr", "false"), flags.Set("stderrthreshold", "FATAL"))
})
