package stress

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/shareq-go/shareq/internal/kafkatest"
)

// process is a worker process.
type process struct {
	b        *testing.B
	clientID string
	cmd      *exec.Cmd
	input    io.Writer
	log      bytes.Buffer // readable once it has exited
	exited   chan struct{}
	ended    bool // by the benchmark
	counts   [eventKinds]atomic.Int64
}

// spawn starts a worker process. Settings are variables, written as NAME=value.
func (q *queue) spawn(settings ...string) *process {
	q.b.Helper()
	p := &process{b: q.b, clientID: "worker-" + strconv.Itoa(len(q.processes)), cmd: exec.Command(os.Args[0]), exited: make(chan struct{})}
	p.cmd.Env = append(os.Environ(), workerVariable+"="+p.clientID,
		"SHAREQ_BROKERS="+strings.Join(q.Brokers, ","), "SHAREQ_QUEUE="+q.name, "SHAREQ_DEAD_LETTER_TOPIC="+q.inspector.DeadLetterTopic())
	p.cmd.Env = append(p.cmd.Env, settings...)
	p.cmd.Stderr = &p.log
	output, err := p.cmd.StdoutPipe()
	kafkatest.Must(q.b, err)
	p.input, err = p.cmd.StdinPipe()
	kafkatest.Must(q.b, err)
	kafkatest.Must(q.b, p.cmd.Start())
	go func() {
		defer close(p.exited)
		q.ledger.copyFrom(p, output)
		_ = p.cmd.Wait() // the status stays in ProcessState
	}()
	q.processes = append(q.processes, p)
	return p
}

func (p *process) count(kind eventKind) int { return int(p.counts[kind].Load()) }

// hurry ends the work of the process's jobs, now and from now on.
func (p *process) hurry() {
	p.b.Helper()
	_, err := p.input.Write([]byte{0})
	kafkatest.Must(p.b, err)
}

func (p *process) kill() {
	p.ended = true
	_ = p.cmd.Process.Kill() // it may have exited
	<-p.exited
}

// terminate shuts processes down gracefully, all at once.
func terminate(processes ...*process) {
	for _, p := range processes {
		p.ended = true
		kafkatest.Must(p.b, p.cmd.Process.Signal(syscall.SIGTERM))
	}
	for _, p := range processes {
		kafkatest.Receive(p.b, "a worker to shut down", p.exited)
		if !p.cmd.ProcessState.Success() {
			p.fail()
		}
	}
}

// checkAlive fails the benchmark if the process has exited by itself.
func (p *process) checkAlive() {
	select {
	case <-p.exited:
		if !p.ended {
			p.fail()
		}
	default:
	}
}

func (p *process) fail() {
	p.b.Fatalf("%s ended with %v:\n%s", p.clientID, p.cmd.ProcessState, p.logTail())
}

func (p *process) logTail() []byte { return p.log.Bytes()[max(p.log.Len()-1500, 0):] }

// peakMiB returns the most resident memory that the process has had.
func (p *process) peakMiB() float64 {
	p.b.Helper()
	_, line, _ := strings.Cut(p.readProc("status"), "VmHWM:")
	var kib float64
	if _, err := fmt.Sscan(line, &kib); err != nil {
		<-p.exited // only a dead process has no memory
		p.fail()
	}
	return kib / 1024
}

// cpuTime returns the user and system time of all of the process's threads.
func (p *process) cpuTime() time.Duration {
	p.b.Helper()
	const tick = 10 * time.Millisecond // USER_HZ
	stat := p.readProc("stat")
	fields := strings.Fields(stat[strings.LastIndex(stat, ")")+1:]) // the name may have spaces
	var user, system time.Duration
	_, err := fmt.Sscan(fields[11]+" "+fields[12], &user, &system)
	kafkatest.Must(p.b, err)
	return (user + system) * tick
}

func (p *process) readProc(file string) string {
	p.b.Helper()
	p.checkAlive()
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", p.cmd.Process.Pid, file))
	kafkatest.Must(p.b, err)
	return string(text)
}
