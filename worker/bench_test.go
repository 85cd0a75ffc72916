package worker_test

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/worker"
)

// workload is a backlog of jobs that only wait, with the broker's default settings.
type workload struct {
	partitions, workers, slots, jobs int
	usual, rare                      time.Duration // one job in a hundred takes the rare time
	disableTimers                    bool
	warmUp, measured                 time.Duration
}

// measure returns the share of slots that was busy, and the jobs finished each second.
func (l workload) measure(b *testing.B) (busy, rate float64) {
	cluster := kafkatest.Start(b)
	topic := cluster.Topic(int32(l.partitions))
	queue, err := shareq.NewQueue(cluster.Client, topic)
	kafkatest.Must(b, err)
	var running, finished atomic.Int64
	starts := make([]atomic.Int32, l.jobs+1)
	mux := stepMux(func(ctx context.Context, job stepJob) error {
		if starts[job.Args.N].Add(1) > 1 {
			b.Errorf("job %d started twice", job.Args.N)
		}
		takes := l.usual
		if job.Args.Do == "rare" {
			takes = l.rare
		}
		running.Add(1)
		time.Sleep(takes)
		running.Add(-1)
		finished.Add(1)
		return ctx.Err()
	})

	ctx, stop := context.WithCancel(b.Context())
	var workers errgroup.Group
	defer func() { stop(); kafkatest.Must(b, workers.Wait()) }()
	steps, random := make([]step, l.jobs), rand.New(rand.NewPCG(1, 1))
	for i := range steps {
		if steps[i].N = i; i%100 == 0 {
			steps[i].Do = "rare"
		}
	}
	random.Shuffle(len(steps), func(i, j int) { steps[i], steps[j] = steps[j], steps[i] })
	_, err = stepTask.EnqueueMany(ctx, queue, steps)
	kafkatest.Must(b, err)
	for range l.workers {
		w, err := worker.New(worker.Config{
			Brokers: cluster.Brokers, Queue: topic, Concurrency: l.slots, DisableTimers: l.disableTimers, Logger: slog.New(slog.DiscardHandler),
		}, mux)
		kafkatest.Must(b, err)
		workers.Go(func() error { return w.Run(ctx) })
	}
	kafkatest.Eventually(b, "jobs are running", func() bool { return finished.Load() > 0 })
	time.Sleep(l.warmUp)

	var samples, sum int64
	start, before := time.Now(), finished.Load()
	for ; time.Since(start) < l.measured; time.Sleep(time.Millisecond) {
		samples, sum = samples+1, sum+running.Load()
	}
	if int(finished.Load()) > l.jobs-l.workers*l.slots {
		b.Fatal("the backlog ran out")
	}
	return float64(sum) / float64(samples) / float64(l.workers*l.slots), float64(finished.Load()-before) / time.Since(start).Seconds()
}

func BenchmarkBusySlots(b *testing.B) {
	for name, l := range map[string]workload{
		"8 partitions, 1 s, no timers": {partitions: 8, rare: time.Second, disableTimers: true},
		"8 partitions, 1 s":            {partitions: 8, rare: time.Second},
		"1 partition, 5 s":             {partitions: 1, rare: 5 * time.Second},
	} {
		l.workers, l.slots, l.jobs, l.usual, l.warmUp, l.measured = 1, 100, 100_000, 10*time.Millisecond, 2*time.Second, 12*time.Second
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				busy, rate := l.measure(b)
				b.ReportMetric(100*busy, "%busy")
				b.ReportMetric(rate, "jobs/s")
			}
		})
	}
}

func BenchmarkEightWorkersOnOnePartition(b *testing.B) {
	l := workload{partitions: 1, slots: 10, jobs: 20_000, usual: 100 * time.Millisecond, rare: 100 * time.Millisecond, disableTimers: true, warmUp: 7 * time.Second, measured: 5 * time.Second}
	for b.Loop() {
		l.workers = 1
		_, one := l.measure(b)
		l.workers = 8
		_, eight := l.measure(b)
		b.ReportMetric(eight/one, "times-one")
	}
}
