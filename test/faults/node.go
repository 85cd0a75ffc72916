package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/shareq-go/shareq/internal/idle"
	"github.com/shareq-go/shareq/test/workload"
)

// exitAllowance is how long after its shutdown timeout a worker may still be running.
const exitAllowance = 7 * time.Second

// node is a place where one worker's process runs, and starts again when it ends.
type node struct {
	spec    workerSpec
	binary  atomic.Pointer[string] // of the next process
	logPath string
	proxies []*proxy

	mu      sync.Mutex
	current *life
}

// life is one process of a node.
type life struct {
	*os.Process
	ended chan struct{}
}

func (n *node) life() *life {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.current
}

// run keeps a process running until ctx ends. Its error is about each one that
// ended for no reason that the suite gave it.
func (n *node) run(ctx context.Context) (problems error) {
	spec, err := json.Marshal(n.spec)
	if err != nil {
		return err
	}
	logFile, err := os.Create(n.logPath)
	if err != nil {
		return err
	}
	defer logFile.Close()
	for ok := true; ok; ok = idle.Sleep(ctx, 500*time.Millisecond) {
		cmd := exec.CommandContext(ctx, *n.binary.Load())
		cmd.Env, cmd.Stderr = append(os.Environ(), specVariable+"="+string(spec)), logFile
		if _, err := cmd.StdinPipe(); err != nil {
			return err
		}
		if err := cmd.Start(); err != nil {
			return errors.Join(problems, err)
		}
		l := &life{cmd.Process, make(chan struct{})}
		n.mu.Lock()
		n.current = l
		n.mu.Unlock()
		err := cmd.Wait()
		close(l.ended)
		switch cmd.ProcessState.ExitCode() {
		case 0, -1, exitCrashingJob, exitNotStarted: // -1 is by a signal
		default:
			problems = errors.Join(problems, fmt.Errorf("at %v process %d ended by itself (%w); see %s", workload.Now(), l.Pid, err, n.logPath))
		}
	}
	return problems
}

// signal reaches the process that is running now or, if none is, the next.
func (n *node) signal(ctx context.Context, sig syscall.Signal) (l *life, err error) {
	err = persist(ctx, func(context.Context) error {
		if l = n.life(); l == nil {
			return errors.New("the worker has not started")
		}
		return l.Signal(sig)
	})
	return l, err
}

// end signals the process and waits for it to go.
func (n *node) end(ctx context.Context, sig syscall.Signal) (*life, error) {
	l, err := n.signal(ctx, sig)
	if err != nil {
		return nil, err
	}
	select {
	case <-l.ended:
		return l, nil
	case <-time.After(workload.ShutdownTimeout + exitAllowance):
		_ = l.Signal(syscall.SIGQUIT) // its goroutines go to the log
		return l, fmt.Errorf("process %d outlasted its shutdown timeout by %v; see %s", l.Pid, exitAllowance, n.logPath)
	}
}
