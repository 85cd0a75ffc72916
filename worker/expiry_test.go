package worker_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/bubble"
	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/shareqtest"
	"github.com/shareq-go/shareq/worker"
)

// workFor runs a worker for a stretch of fake time.
func workFor(broker *shareqtest.Broker, cfg worker.Config, mux *shareq.Mux, lifetime time.Duration) {
	cfg.Metrics = prometheus.NewRegistry() // or the broker would stop it while it is idle
	defer broker.Work(cfg, mux)()
	time.Sleep(lifetime)
}

func TestACancelMarkExpiresThoughWorkersAreReplacedSooner(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		broker := shareqtest.Start(t)
		cfg := broker.Config("mail")
		in := broker.Inspector(cfg)
		kafkatest.Must(t, in.Cancel(t.Context(), inspect.Match{ID: "gone"}))
		for generation, want := range []int{1, 0} {
			workFor(broker, cfg, stepMux(new(journal).succeed), 8*time.Minute)
			stats, err := in.Stats(t.Context())
			kafkatest.Must(t, err)
			if stats.CancelMarks != want {
				t.Fatalf("after %d workers there are %d marks, want %d", generation+1, stats.CancelMarks, want)
			}
		}
	})
}

func TestAUniqueKeyIsForgottenThoughNoWorkerOutlastsTheBacklog(t *testing.T) {
	const lifetime, perLifetime = time.Minute, 30
	bubble.Test(t, func(t *testing.T) {
		broker := shareqtest.Start(t)
		cfg, queue := broker.Config("mail"), broker.Queue("mail")
		cfg.Concurrency = 1
		cfg.ShutdownTimeout = 5 * time.Second
		mux := stepMux(func(context.Context, stepJob) error {
			time.Sleep(lifetime / perLifetime)
			return nil
		})
		unique := shareq.NewTask[int]("unique", shareq.WithUnique[int](nil, time.Second))
		unique.Handle(mux, func(context.Context, shareq.Job[int]) error { return nil })
		_, err := unique.Enqueue(t.Context(), queue, 0)
		kafkatest.Must(t, err)
		workFor(broker, cfg, mux, 10*time.Second)

		var remembered []bool
		for _, jobs := range []int{2 * perLifetime, perLifetime, perLifetime, perLifetime} {
			_, err := stepTask.EnqueueMany(t.Context(), queue, make([]step, jobs), shareq.Key("one partition"))
			kafkatest.Must(t, err)
			workFor(broker, cfg, mux, lifetime)
			remembered = append(remembered, hasLiveKey(t, broker.Client(), "mail.shareq-gates"))
		}
		if !remembered[0] || !slices.Contains(remembered, false) {
			t.Errorf("after each worker, the key is remembered: %v; want that only until its backlog is done", remembered)
		}
	})
}

func hasLiveKey(t *testing.T, client *kgo.Client, topic string) bool {
	t.Helper()
	live := map[string]bool{}
	for record, err := range kafkalog.Topic(t.Context(), client, topic) {
		kafkatest.Must(t, err)
		live[string(record.Key)] = true
		if record.Value == nil {
			delete(live, string(record.Key))
		}
	}
	return len(live) > 0
}
