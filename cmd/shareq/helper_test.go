package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/goleak"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/internal/wire"
	"github.com/shareq-go/shareq/worker"
)

var (
	binary  string
	must    = kafkatest.Must
	rawTask = shareq.NewTask[[]byte]("raw")
)

func TestMain(m *testing.M) {
	kafkatest.TuneTests()
	dir, err := os.MkdirTemp("", "shareq-test")
	if err == nil {
		binary = filepath.Join(dir, "shareq")
		build := exec.Command("go", "build", "-ldflags=-s -w", "-o", binary, ".")
		build.Stderr = os.Stderr
		err = build.Run()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "build the command:", err)
		os.Exit(1)
	}
	goleak.VerifyTestMain(m, goleak.Cleanup(func(code int) {
		os.RemoveAll(dir)
		os.Exit(code)
	}))
}

// shell runs the built command with some variables, and none of the caller's.
type shell struct {
	t     *testing.T
	env   []string
	stdin string
}

type outcome struct {
	stdout, stderr string
	code           int
}

func (s shell) with(env ...string) shell {
	s.env = slices.Concat(s.env, env)
	return s
}

func (s shell) typing(stdin string) shell {
	s.stdin = stdin
	return s
}

func (s shell) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(s.t.Context(), binary, args...)
	cmd.Env, cmd.Stdin = append([]string{"TMPDIR=" + os.TempDir()}, s.env...), strings.NewReader(s.stdin)
	return cmd
}

func (s shell) try(args ...string) outcome {
	s.t.Helper()
	var stdout, stderr bytes.Buffer
	cmd := s.command(args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); !errors.As(err, new(*exec.ExitError)) {
		must(s.t, err)
	}
	return outcome{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// run returns the output of a command that must succeed.
func (s shell) run(args ...string) string {
	s.t.Helper()
	return s.expect(0, "", args...).stdout
}

// expect requires an exit code, and a text on either stream.
func (s shell) expect(code int, text string, args ...string) outcome {
	s.t.Helper()
	got := s.try(args...)
	if got.code != code || !strings.Contains(got.stdout+got.stderr, text) {
		s.t.Fatalf("shareq %q: want code %d and %q, got code %d and:\n%s%s", args, code, text, got.code, got.stdout, got.stderr)
	}
	return got
}

// process is a command that runs until it is stopped.
type process struct {
	t      *testing.T
	cmd    *exec.Cmd
	output *bufio.Scanner // of both streams
}

func (s shell) start(args ...string) *process {
	s.t.Helper()
	cmd := s.command(args...)
	output, err := cmd.StdoutPipe()
	must(s.t, err)
	cmd.Stderr = cmd.Stdout
	must(s.t, cmd.Start())
	s.t.Cleanup(func() { _ = cmd.Wait() }) // the test's context has killed it
	return &process{s.t, cmd, bufio.NewScanner(output)}
}

// await returns what follows a text in the next line that has it.
func (p *process) await(text string) string {
	p.t.Helper()
	defer time.AfterFunc(kafkatest.Patience, func() { _ = p.cmd.Process.Kill() }).Stop()
	for p.output.Scan() {
		if _, rest, ok := strings.Cut(p.output.Text(), text); ok {
			return rest
		}
		p.t.Log(p.output.Text())
	}
	p.t.Fatalf("the command ended without printing %q", text)
	return ""
}

// stop sends a signal and returns the exit code.
func (p *process) stop(signal os.Signal) int {
	p.t.Helper()
	must(p.t, p.cmd.Process.Signal(signal))
	for p.output.Scan() {
		p.t.Log(p.output.Text())
	}
	_ = p.cmd.Wait() // the code tells
	return p.cmd.ProcessState.ExitCode()
}

func decodeLines[T any](t *testing.T, text string) (values []T) {
	t.Helper()
	for line := range strings.Lines(text) {
		var value T
		must(t, json.Unmarshal([]byte(line), &value))
		values = append(values, value)
	}
	return values
}

// site is a queue that is set up, and a shell with its workers' variables.
type site struct {
	shell
	kafka *kafkatest.Cluster
	queue string
}

func newSite(t *testing.T) site {
	t.Helper()
	t.Parallel()
	return siteOn(t, kafkatest.Start(t))
}

func siteOn(t *testing.T, kafka *kafkatest.Cluster) site {
	t.Helper()
	queue := kafkatest.Name()
	s := site{shell{t: t}.with("SHAREQ_BROKERS="+strings.Join(kafka.Brokers, " , "), "SHAREQ_QUEUE="+queue), kafka, queue}
	s.run("setup", "--partitions", "1")
	return s
}

type stats struct {
	Workers, Backlog int
	RetryBacklog     int `json:"retry_backlog"`
	WaitingTimers    int `json:"waiting_timers"`
	DeadLetters      int `json:"dead_letters"`
}

func (s shell) stats() stats {
	s.t.Helper()
	return decodeLines[stats](s.t, s.run("stats", "--json"))[0]
}

func (s shell) awaitStats(want stats) {
	s.t.Helper()
	var last stats
	defer func() { s.t.Logf("the last stats: %+v", last) }()
	kafkatest.Eventually(s.t, fmt.Sprintf("the stats are %+v", want), func() bool { last = s.stats(); return last == want })
}

type letter struct {
	ID, Kind, Reason, Error, State string
	Args                           json.RawMessage
	ByBroker                       bool `json:"by_broker"`
}

func (s shell) letters(flags ...string) []letter {
	s.t.Helper()
	return decodeLines[letter](s.t, s.run(append([]string{"dlq", "list", "--json"}, flags...)...))
}

// letterRecord returns the dead letter of the job at offset n.
func (s site) letterRecord(n int, kind, failure string, value []byte) *kgo.Record {
	source := wire.Position{Topic: s.queue, Offset: int64(n)}
	headers := []kgo.RecordHeader{{Key: wire.HeaderKind, Value: []byte(kind)}, {Key: wire.HeaderID, Value: fmt.Appendf(nil, "job-%d", n)}}
	return (&wire.Letter{
		Job:   wire.Job{Key: headers[1].Value, Value: value, Headers: headers, Source: source, EnqueuedAt: time.Now()},
		Queue: s.queue, Group: s.queue, Reason: string(shareq.ReasonExhausted), Error: failure, Attempts: 2, FailedAt: time.Now(), Rejected: source,
	}).Record(s.queue + ".dlq")
}

func (s site) workerConfig() worker.Config {
	return worker.Config{
		Brokers: s.kafka.Brokers, Queue: s.queue, DeadLetterTopic: s.queue + ".dlq", ShutdownTimeout: time.Second, Logger: slog.New(slog.DiscardHandler),
	}
}

// work runs a real worker until the test ends.
func work(t *testing.T, cfg worker.Config, handle func(context.Context, shareq.Job[[]byte]) error) {
	t.Helper()
	mux := shareq.NewMux()
	rawTask.Handle(mux, handle)
	workMux(t, cfg, mux)
}

func workMux(t *testing.T, cfg worker.Config, mux *shareq.Mux) {
	t.Helper()
	w, err := worker.New(cfg, mux)
	must(t, err)
	done := make(chan error, 1)
	go func() { done <- w.Run(t.Context()) }()
	t.Cleanup(func() {
		if err := <-done; err != nil {
			t.Errorf("the worker failed: %v", err)
		}
	})
}
