// Package producers_test runs the producers in this folder, which are in other languages, and a worker for their jobs.
package producers_test

import (
	"context"
	"log/slog"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/worker"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type email struct{ To string }

func TestPython(t *testing.T) {
	python := os.Getenv("SHAREQ_TEST_PYTHON")
	if python == "" {
		t.Skip("needs a Python that has confluent-kafka in SHAREQ_TEST_PYTHON")
	}
	checkProducer(t, python, "enqueue.py")
}

func TestJava(t *testing.T) {
	if !kafkatest.Real() {
		t.Skip("needs Java and Kafka's jars, as real Kafka does")
	}
	classpath, err := exec.CommandContext(t.Context(), "../../scripts/kafka", "classpath").Output()
	kafkatest.Must(t, err)
	checkProducer(t, "java", "-XX:TieredStopAtLevel=1", "-cp", strings.TrimSpace(string(classpath)), "Enqueue.java")
}

func checkProducer(t *testing.T, program string, args ...string) {
	t.Parallel()
	kafka := kafkatest.Start(t)
	queue := kafka.Topic(2)
	type run struct {
		shareq.Job[email]
		at time.Time
	}
	mux, runs := shareq.NewMux(), make(chan run, 99)
	for _, kind := range []string{"email.send", "email.report"} {
		shareq.NewTask[email](kind).Handle(mux, func(_ context.Context, job shareq.Job[email]) error {
			runs <- run{job, time.Now()}
			return nil
		})
	}
	w, err := worker.New(worker.Config{Brokers: kafka.Brokers, Queue: queue, Logger: slog.New(slog.NewTextHandler(t.Output(), nil))}, mux)
	kafkatest.Must(t, err)
	stopped := make(chan error)
	go func() { stopped <- w.Run(t.Context()) }()
	t.Cleanup(func() { kafkatest.Must(t, <-stopped) })
	kafkatest.Eventually(t, "the worker is ready", func() bool { return w.Ready() == nil })

	if out, err := exec.CommandContext(t.Context(), program, append(args, strings.Join(kafka.Brokers, ","), queue)...).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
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
