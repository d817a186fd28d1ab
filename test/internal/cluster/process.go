package cluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	startTimeout = 3 * time.Minute
	stopTimeout  = 30 * time.Second
	tailLines    = 30
)

// Process is a child process. On Linux it dies with its parent. Its methods are not safe for
// concurrent use.
type Process struct {
	Path string
	Args []string
	// Env is added to the parent's environment.
	Env []string
	// Log is the file that standard output and error are appended to.
	Log string
	// Ready, if set, is polled by Start until it returns nil.
	Ready func(context.Context) error

	cmd    *exec.Cmd
	exited chan struct{}
}

// Start runs the program and waits until it is ready. The context bounds only that wait.
// A process that has ended can be started again.
func (p *Process) Start(ctx context.Context) error {
	if p.Running() {
		return fmt.Errorf("%s is already running", p.Path)
	}
	log, err := os.OpenFile(p.Log, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()

	cmd := exec.Command(p.Path, p.Args...)
	cmd.Env = append(os.Environ(), p.Env...)
	cmd.Stdout, cmd.Stderr = log, log
	cmd.SysProcAttr = dieWithParent()
	started, exited := make(chan error), make(chan struct{})
	go func() {
		// The kernel signals the child when the thread that forked it ends, so keep that thread.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(exited)
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // The outcome is in cmd.ProcessState.
		}
	}()
	if err := <-started; err != nil {
		return err
	}
	p.cmd, p.exited = cmd, exited
	if err := p.waitReady(ctx); err != nil {
		return errors.Join(fmt.Errorf("starting %s: %w\n%s", filepath.Base(p.Path), err, p.Tail()), p.Kill())
	}
	return nil
}

func (p *Process) waitReady(ctx context.Context) error {
	if p.Ready == nil {
		return nil
	}
	var last error
	err := wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, startTimeout, true, func(ctx context.Context) (bool, error) {
		if !p.Running() {
			return false, errors.New(p.cmd.ProcessState.String())
		}
		ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
		defer cancel()
		last = p.Ready(ctx)
		return last == nil, nil
	})
	if err != nil {
		return errors.Join(err, last)
	}
	return nil
}

// Running reports whether the process has started and not ended.
func (p *Process) Running() bool {
	if p.cmd == nil {
		return false
	}
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// PID returns the id of the process that Start last started.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Stop sends SIGTERM and waits for the process to end. If that takes over 30 seconds, it kills
// the process and says so.
func (p *Process) Stop() error {
	if err := p.signal(syscall.SIGTERM); err != nil || !p.Running() {
		return err
	}
	select {
	case <-p.exited:
		return nil
	case <-time.After(stopTimeout):
		return errors.Join(fmt.Errorf("%s outlived SIGTERM by %v", filepath.Base(p.Path), stopTimeout), p.Kill())
	}
}

// Kill sends SIGKILL and waits for the process to end.
func (p *Process) Kill() error {
	if err := p.signal(syscall.SIGKILL); err != nil || !p.Running() {
		return err
	}
	<-p.exited
	return nil
}

// Restart stops the process and starts it again, with its present Args.
func (p *Process) Restart(ctx context.Context) error {
	if err := p.Stop(); err != nil {
		return err
	}
	return p.Start(ctx)
}

func (p *Process) signal(s os.Signal) error {
	if !p.Running() {
		return nil
	}
	if err := p.cmd.Process.Signal(s); !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	return nil
}

// Tail returns the end of the log, for a failure's message.
func (p *Process) Tail() string {
	data, err := os.ReadFile(p.Log)
	if err != nil {
		return err.Error()
	}
	lines := strings.SplitAfter(string(data), "\n")
	return strings.Join(lines[max(0, len(lines)-tailLines):], "")
}

var handedOut sync.Map // ports that FreePort has returned

// FreePort returns a loopback port that nothing listens on, and never the same one twice.
func FreePort() (int, error) {
	for {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return 0, err
		}
		port := l.Addr().(*net.TCPAddr).Port
		if err := l.Close(); err != nil {
			return 0, err
		}
		if _, taken := handedOut.LoadOrStore(port, true); !taken {
			return port, nil
		}
	}
}
