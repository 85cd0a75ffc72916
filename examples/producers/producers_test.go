// Package producers_test runs the producers in this folder, which are in other languages, and a worker for their jobs.
package producers_test

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/seal"
	"github.com/shareq-go/shareq/worker"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type email struct{ To string }

func findPython(t *testing.T) string {
	python := os.Getenv("SHAREQ_TEST_PYTHON")
	if python == "" {
		t.Skip("needs a Python that has confluent-kafka and cryptography in SHAREQ_TEST_PYTHON")
	}
	return python
}

func TestPython(t *testing.T) { checkProducer(t, findPython(t), "enqueue.py") }

func TestPythonSeals(t *testing.T) {
	keys := seal.Dir(t.TempDir())
	_, createErr := keys.Create("acme")
	_, rotateErr := keys.Rotate("acme")
	kafkatest.Must(t, errors.Join(createErr, rotateErr))
	runs := produce(t, keys, findPython(t), "enqueue_sealed.py", filepath.Join(string(keys), "tenant-acme.keys"))
	if r := kafkatest.Receive(t, "the job", runs); r.Args.To != "sealed@example.com" || r.Tenant() != "acme" {
		t.Errorf("the job is %+v", r)
	}
}

func TestJava(t *testing.T) {
	if !kafkatest.Real() {
		t.Skip("needs Java and Kafka's jars, as real Kafka does")
	}
	classpath, err := exec.CommandContext(t.Context(), "../../scripts/kafka", "classpath").Output()
	kafkatest.Must(t, err)
	checkProducer(t, "java", "-XX:TieredStopAtLevel=1", "-cp", strings.TrimSpace(string(classpath)), "Enqueue.java")
}

type run struct {
	shareq.Job[email]
	at time.Time
}

// produce runs a program with the brokers and a queue after its arguments, and a worker of that queue.
func produce(t *testing.T, keys seal.Keys, program string, args ...string) <-chan run {
	t.Parallel()
	kafka := kafkatest.Start(t)
	queue := kafka.Topic(2)

	mux, runs := shareq.NewMux(), make(chan run, 99)
	for _, kind := range []string{"email.send", "email.report"} {
		shareq.NewTask[email](kind).Handle(mux, func(_ context.Context, job shareq.Job[email]) error {
			runs <- run{job, time.Now()}
			return nil
		})
	}
	w, err := worker.New(worker.Config{Brokers: kafka.Brokers, Queue: queue, Seal: keys, Logger: slog.New(slog.NewTextHandler(t.Output(), nil))}, mux)
	kafkatest.Must(t, err)
	stopped := make(chan error)
	go func() { stopped <- w.Run(t.Context()) }()
	t.Cleanup(func() { kafkatest.Must(t, <-stopped) })
	kafkatest.Eventually(t, "the worker is ready", func() bool { return w.Ready() == nil })

	if out, err := exec.CommandContext(t.Context(), program, append(args, strings.Join(kafka.Brokers, ","), queue)...).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return runs
}

func checkProducer(t *testing.T, program string, args ...string) {
	runs := produce(t, nil, program, args...)
	byName := map[string]run{}
	for len(byName) < 5 {
		r := kafkatest.Receive(t, "a job", runs)
		byName[strings.TrimSuffix(r.Args.To, "@example.com")] = r
	}
	if now := byName["now"]; now.Kind != "email.send" || now.ID != string(now.Key) {
		t.Errorf("the plain job is %+v", now)
	}
	later := byName["later"]
	if due, err := time.Parse(time.RFC3339, later.Header("shareq-at")); err != nil || later.at.Before(due.Truncate(time.Millisecond)) {
		t.Errorf("the job for %v ran at %v: %v", due, later.at, err)
	}
	callback := byName["editor"]
	last := slices.MaxFunc([]run{byName["ada"], byName["grace"]}, func(a, b run) int { return a.at.Compare(b.at) })
	if callback.Batch != (shareq.Batch{ID: last.Batch.ID, Succeeded: 2}) || callback.at.Before(last.at) {
		t.Errorf("the callback of %+v ran at %v, and a member of %q at %v", callback.Batch, callback.at, last.Batch.ID, last.at)
	}
}
