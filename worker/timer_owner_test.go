package worker_test

import (
	"context"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/internal/wait"
	"github.com/shareq-go/shareq/internal/wait/waitlog"
	"github.com/shareq-go/shareq/internal/wire"
	"github.com/shareq-go/shareq/worker"
)

// A deploy stops an old worker once the new one is ready. If that left the group
// empty, the broker would hold the new one's join for three seconds.
func TestWorkerIsNotReadyBeforeItIsInTheTimersGroup(t *testing.T) {
	t.Parallel()
	r := newRigOn(t, kafkatest.StartFake(t), 1)
	outage := r.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.JoinGroup}, Err: kerr.CoordinatorLoadInProgress, Count: -1})
	w := r.start(stepMux(func(context.Context, stepJob) error { return nil }))
	kafkatest.Eventually(t, "the worker waits for nothing else", func() bool {
		answer := askProbe(w.Readiness())
		if answer == "ok" {
			t.Fatal("the worker is ready")
		}
		return strings.Contains(answer, "joining the timers' group")
	})
	outage.Remove()
	w.awaitReady()
}

// deployment starts and stops whole workers of one queue, with the broker's default settings.
type deployment struct {
	*kafkatest.Cluster
	b     *testing.B
	queue string
}

// launch starts a worker. Its stop returns when Run has.
func (d *deployment) launch() (w *worker.Worker, stop func()) {
	cfg := worker.Config{Brokers: d.Brokers, Queue: d.queue, Logger: slog.New(slog.DiscardHandler)}
	w, err := worker.New(cfg, stepMux(func(context.Context, stepJob) error { return nil }))
	kafkatest.Must(d.b, err)
	ctx, cancel := context.WithCancel(context.Background())
	var run errgroup.Group
	run.Go(func() error { return w.Run(ctx) })
	stop = sync.OnceFunc(func() {
		cancel()
		if err := run.Wait(); err != nil {
			d.b.Error(err)
		}
	})
	d.b.Cleanup(stop)
	return w, stop
}

func (d *deployment) start() (stop func()) {
	w, stop := d.launch()
	kafkatest.Eventually(d.b, "the worker is ready", func() bool { return askProbe(w.Readiness()) == "ok" })
	return stop
}

func (d *deployment) startAndStop(after time.Duration) {
	_, stop := d.launch()
	time.Sleep(after)
	stop()
}

// worstLateness sets a hundred timers a second, each a second ahead, while change
// runs and for two seconds more. It returns how late the latest reached the retry topic.
func (d *deployment) worstLateness(change func()) (worst time.Duration) {
	writer, err := waitlog.NewWriter(d.Connection(), d.queue+".timers")
	kafkatest.Must(d.b, err)
	defer writer.Close()
	feeding, stopFeeding := context.WithCancel(d.b.Context())
	defer stopFeeding()
	var feeder errgroup.Group
	dues := map[string]time.Time{}
	feeder.Go(func() error {
		for tick := time.Tick(10 * time.Millisecond); feeding.Err() == nil; <-tick {
			key, due := strconv.Itoa(len(dues)), time.Now().Add(time.Second)
			dues[key] = due
			headers := []kgo.RecordHeader{{Key: wire.HeaderKind, Value: []byte(stepTask.Kind())}}
			job := wire.Copy{Job: wire.Job{Key: []byte(key), Value: []byte("{}"), Headers: headers, Source: wire.Position{Topic: d.queue}, EnqueuedAt: due}}
			if err := writer.Write(d.b.Context(), wait.Timer{Key: wait.NewKey(), Due: due, Record: job.Record("")}); err != nil {
				return err
			}
		}
		return nil
	})
	time.Sleep(time.Second)
	change()
	time.Sleep(2 * time.Second)
	stopFeeding()
	kafkatest.Must(d.b, feeder.Wait())

	arrivals := map[string]time.Time{}
	kafkatest.Eventually(d.b, "all timers have fired", func() bool {
		time.Sleep(time.Second)
		for _, record := range d.Records(d.queue + ".retry") {
			// A worker that stops passes jobs on, so only a key's first record is its timer's.
			if first, seen := arrivals[string(record.Key)]; !seen || record.Timestamp.Before(first) {
				arrivals[string(record.Key)] = record.Timestamp
			}
		}
		return len(arrivals) == len(dues)
	})
	for key, due := range dues {
		worst = max(worst, arrivals[key].Sub(due))
	}
	return worst
}

// BenchmarkTimersInADeploy reports the worst lateness of a timer while workers come and go:
//
//	SHAREQ_TEST_BROKERS=127.0.0.1:9092 go test -run - -bench TimersInADeploy -benchtime 1x ./worker
func BenchmarkTimersInADeploy(b *testing.B) {
	startFirst := func(d *deployment, stops []func()) {
		for _, stop := range stops {
			d.start()
			stop()
		}
	}
	for _, c := range []struct {
		name    string
		workers int
		change  func(d *deployment, stops []func())
	}{
		{"stop-at-700ms", 1, func(d *deployment, _ []func()) {
			for range 5 {
				d.startAndStop(700 * time.Millisecond)
			}
		}},
		{"stop-in-a-rebalance", 2, func(d *deployment, _ []func()) {
			for after := 100 * time.Millisecond; after < time.Second; after += 70 * time.Millisecond {
				d.startAndStop(after)
			}
		}},
		{"rolling-start-first", 3, startFirst},
		{"rolling-only-worker", 1, startFirst},
		{"rolling-stop-first", 3, func(d *deployment, stops []func()) {
			for _, stop := range stops {
				stop()
				d.start()
			}
		}},
		// The group is empty, so the broker holds the first join for group.initial.rebalance.delay.ms.
		{"only-worker-stops-at-700ms", 1, func(d *deployment, stops []func()) {
			stops[0]()
			d.startAndStop(700 * time.Millisecond)
			d.start()
		}},
	} {
		b.Run(c.name, func(b *testing.B) {
			cluster := kafkatest.Start(b)
			d := &deployment{Cluster: cluster, b: b, queue: cluster.Topic(16)}
			var stops []func()
			for range c.workers {
				stops = append(stops, d.start())
			}
			time.Sleep(5 * time.Second) // until the owners' group has formed
			worst := d.worstLateness(func() { c.change(d, stops) })
			b.ReportMetric(worst.Seconds()*1000, "worst-ms")
			b.ReportMetric(0, "ns/op")
		})
	}
}
