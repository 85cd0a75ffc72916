package upgrade

import (
	"bufio"
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/shareq-go/shareq/internal/kafkatest"
)

// shell runs programs with some variables and no others.
type shell struct {
	t     *testing.T
	env   []string
	queue string
}

func newShell(t *testing.T) shell {
	needReleases(t)
	return shell{t: t, env: []string{}}
}

// with adds variables, which override earlier ones of the same name.
func (s shell) with(variables ...string) shell {
	s.env = slices.Concat(s.env, variables)
	return s
}

// withQueue gives the shell a queue of one partition, which a version's command has set up.
func (s shell) withQueue(v version, flags ...string) shell {
	kafka := kafkatest.Start(s.t)
	s.queue = kafkatest.Name()
	s = s.with("SHAREQ_BROKERS="+strings.Join(kafka.Brokers, ","), "SHAREQ_QUEUE="+s.queue, "SHAREQ_DEAD_LETTER_TOPIC="+s.queue+".dlq",
		"SHAREQ_SHUTDOWN_TIMEOUT=1s")
	s.run(v.command, append([]string{"setup", "--partitions", "1"}, flags...)...)
	kafka.Shorten(s.queue, s.queue+".retry")
	return s
}

func (s shell) try(program string, args ...string) (string, error) {
	var complaints strings.Builder
	cmd := exec.CommandContext(s.t.Context(), program, args...)
	cmd.Env, cmd.Stderr = s.env, &complaints
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s %q: %w\n%s%s", program, args, err, out, &complaints)
	}
	return string(out), err
}

func (s shell) run(program string, args ...string) string {
	s.t.Helper()
	out, err := s.try(program, args...)
	kafkatest.Must(s.t, err)
	return out
}

// enqueue adds a job for the program features, whose arguments are also the key of its task's rule.
func (s shell) enqueue(v version, kind, id, args string, flags ...string) {
	s.t.Helper()
	s.run(v.command, append([]string{"enqueue", s.queue, kind, strconv.Quote(args), "--id", id}, flags...)...)
}

// process is a program that runs until it is stopped or its test ends.
type process struct {
	t       *testing.T
	cmd     *exec.Cmd
	address string // of its metrics
	lines   chan string
	ended   chan error
}

// start runs a program, and gives it a free address as its last argument.
func (s shell) start(program string, args ...string) *process {
	s.t.Helper()
	p := &process{t: s.t, address: freeAddress(s.t), lines: make(chan string, 10_000), ended: make(chan error, 1)}
	p.cmd = exec.Command(program, append(args, p.address)...)
	p.cmd.Env, p.cmd.Stderr = s.env, s.t.Output()
	out, err := p.cmd.StdoutPipe()
	kafkatest.Must(s.t, err)
	kafkatest.Must(s.t, p.cmd.Start())
	go func() {
		for scanner := bufio.NewScanner(out); scanner.Scan(); {
			p.lines <- scanner.Text()
		}
		close(p.lines)
		p.ended <- p.cmd.Wait()
		close(p.ended)
	}()
	s.t.Cleanup(func() { p.stop() })
	return p
}

// stop ends the program in good order, and returns the lines that no one has read.
func (p *process) stop() (unread []string) {
	p.t.Helper()
	_ = p.cmd.Process.Signal(syscall.SIGTERM) // it may have been stopped before
	if err := kafkatest.Receive(p.t, "the program to end", p.ended); err != nil {
		p.t.Errorf("%s: %v", p.cmd.Path, err)
	}
	for line := range p.lines {
		unread = append(unread, line)
	}
	return unread
}

func (p *process) kill() {
	p.t.Helper()
	kafkatest.Must(p.t, p.cmd.Process.Kill())
	_ = kafkatest.Receive(p.t, "the program to end", p.ended) // the error is that it was killed
}

// next returns the next line that the program prints.
func (p *process) next(what string) string {
	p.t.Helper()
	line := kafkatest.Receive(p.t, what, p.lines)
	if line == "" {
		p.t.Fatalf("the program ended before %s", what)
	}
	return line
}

// expectRuns ends the test unless the worker's next runs are these, in any order.
func (p *process) expectRuns(runs ...string) {
	p.t.Helper()
	for len(runs) > 0 {
		run := p.next(fmt.Sprintf("the runs %q", runs))
		i := slices.Index(runs, run)
		if i < 0 {
			p.t.Fatalf("the worker ran %q, want one of %q", run, runs)
		}
		runs = slices.Delete(runs, i, i+1)
	}
}

// expectNoMoreRuns stops the worker.
func (p *process) expectNoMoreRuns() {
	p.t.Helper()
	if runs := p.stop(); len(runs) > 0 {
		p.t.Errorf("the worker also ran %q", runs)
	}
}

var usedPorts sync.Map

func freeAddress(t *testing.T) string {
	for {
		port := kafkatest.FreePorts(t, 1)
		if _, used := usedPorts.LoadOrStore(port, true); !used {
			return fmt.Sprint("127.0.0.1:", port)
		}
	}
}
