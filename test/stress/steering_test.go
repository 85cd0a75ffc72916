package stress

import (
	"context"
	"fmt"
	"log/slog"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/control"
	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/internal/partlog"
	"github.com/shareq-go/shareq/internal/topology"
	"github.com/shareq-go/shareq/internal/wait"
	"github.com/shareq-go/shareq/internal/wire"
	"github.com/shareq-go/shareq/worker"
)

// These benchmarks have their worker in their own process, where one clock times a call and its effect.

var (
	plainTask   = shareq.NewTask[int]("steered")
	trackedTask = shareq.NewTask[int]("steered", shareq.WithStatus(time.Hour))
)

// steered is a queue and its producer.
type steered struct {
	*queue
	jobs *shareq.Queue
}

func newSteered(b *testing.B) *steered {
	s := &steered{queue: newQueue(b, 8)}
	var err error
	s.jobs, err = shareq.NewQueue(s.Client, s.name)
	kafkatest.Must(b, err)
	return s
}

func (s *steered) add(n, args int, opts ...shareq.EnqueueOption) (ids []string) {
	for chunk := range slices.Chunk(slices.Repeat([]int{args}, n), 5000) {
		more, err := plainTask.EnqueueMany(s.b.Context(), s.jobs, chunk, opts...)
		kafkatest.Must(s.b, err)
		ids = append(ids, more...)
	}
	return ids
}

func (s *steered) work(task shareq.Task[int], slots int, handle func(context.Context, shareq.Job[int]) error) (stop func()) {
	mux := shareq.NewMux()
	task.Handle(mux, handle)
	w, err := worker.New(worker.Config{Brokers: s.Brokers, Queue: s.name, Concurrency: slots, Logger: slog.New(slog.DiscardHandler)}, mux)
	kafkatest.Must(s.b, err)
	ctx, cancel := context.WithCancel(s.b.Context())
	ended := make(chan error, 1)
	go func() { ended <- w.Run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		kafkatest.Must(s.b, <-ended)
	})
	s.b.Cleanup(stop)
	s.await("the worker is ready", func() bool { return w.Ready() == nil })
	return stop
}

// rate works the backlog, which is so many no-op jobs, and times the last nine tenths.
func (s *steered) rate(task shareq.Task[int], jobs int) (perSecond float64) {
	runtime.GC()
	var done atomic.Int64
	times := make(chan time.Time, 2)
	defer s.work(task, 100, func(context.Context, shareq.Job[int]) error {
		if n := int(done.Add(1)); n == jobs/10 || n == jobs {
			times <- time.Now()
		}
		return nil
	})()
	from, to := <-times, <-times
	return 0.9 * float64(jobs) / to.Sub(from).Seconds()
}

func liveMiB() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // which empties the pools
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc) / (1 << 20)
}

func millisSince(t time.Time) float64 { return 1000 * time.Since(t).Seconds() }

func p99(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)*99/100] }

// BenchmarkCancelAtOnce cancels 1,000 jobs of a 2 s delay as each is enqueued, while a backlog keeps every slot busy.
func BenchmarkCancelAtOnce(b *testing.B) {
	const filler, unwanted = 0, 1
	s := newSteered(b)
	var fillers, ran atomic.Int64
	s.work(plainTask, 10, func(_ context.Context, job shareq.Job[int]) error {
		if job.Args == unwanted {
			ran.Add(1)
		}
		time.Sleep(20 * time.Millisecond)
		fillers.Add(1)
		return nil
	})
	var calls []float64
	for n, added := 0, int64(0); n < 1000; n++ {
		if added-fillers.Load() < 200 {
			added += int64(len(s.add(100, filler)))
		}
		id := s.add(1, unwanted, shareq.After(2*time.Second))[0]
		start := time.Now()
		kafkatest.Must(b, s.inspector.Cancel(b.Context(), inspect.Match{ID: id}))
		calls = append(calls, millisSince(start))
	}
	s.await("the queue is drained", func() bool { return admin.CheckDrained(b.Context(), s.Client, topology.For(s.name, "")) == nil })
	if ran.Load() > 0 {
		b.Errorf("%d cancelled jobs ran", ran.Load())
	}
	s.report(median(calls), "ms-for-Cancel")
}

// BenchmarkOrderLatency times from the call to a handler's cancellation, and to the last start of a busy worker.
func BenchmarkOrderLatency(b *testing.B) {
	const quick, endless, tries = 0, 1, 300
	s := newSteered(b)
	signals := make(chan struct{})
	var lastStart, starts atomic.Int64
	s.work(plainTask, 10, func(ctx context.Context, job shareq.Job[int]) error {
		if job.Args == endless {
			signals <- struct{}{}
			<-ctx.Done()
			signals <- struct{}{}
			return ctx.Err()
		}
		lastStart.Store(time.Now().UnixMicro())
		starts.Add(1)
		time.Sleep(time.Millisecond)
		return nil
	})
	var cancels, pauses []float64
	for range tries {
		id := s.add(1, endless)[0]
		kafkatest.Receive(b, "the start", signals)
		start := time.Now()
		kafkatest.Must(b, s.inspector.Cancel(b.Context(), inspect.Match{ID: id}))
		kafkatest.Receive(b, "the cancellation", signals)
		cancels = append(cancels, millisSince(start))
	}
	s.add(500_000, quick)
	for range tries {
		for before := starts.Load(); starts.Load() < before+100; {
			time.Sleep(time.Millisecond)
		}
		start := time.Now()
		kafkatest.Must(b, s.inspector.Pause(b.Context(), inspect.Match{All: true}))
		time.Sleep(200 * time.Millisecond)
		pauses = append(pauses, float64(lastStart.Load()-start.UnixMicro())/1000)
		kafkatest.Must(b, s.inspector.Resume(b.Context(), inspect.Match{All: true}))
	}
	s.report(median(cancels), "ms-cancel-median")
	s.report(p99(cancels), "ms-cancel-p99")
	s.report(median(pauses), "ms-pause-median")
	s.report(p99(pauses), "ms-pause-p99")
}

// BenchmarkCancelMarks compares a queue that has 100,000 marks with one that has none, in turns.
func BenchmarkCancelMarks(b *testing.B) {
	const jobs = 1_000_000
	bare, marked := newSteered(b), newSteered(b)
	// Both are filled before either is timed, so that the broker is as busy for one as for the other.
	compare := func(first, second *steered) (ratio float64) {
		first.add(jobs, 0)
		second.add(jobs, 0)
		rates := map[*steered]float64{first: first.rate(plainTask, jobs), second: second.rate(plainTask, jobs)}
		return rates[marked] / rates[bare]
	}
	compare(bare, marked) // so that the marks' offsets are large, and the broker is warm
	names := topology.For(marked.name, "")
	var ends []kafkalog.Ends
	for _, group := range names.ShareGroups() {
		end, err := kafkalog.ReadEnds(b.Context(), marked.Client, group.Topic)
		kafkatest.Must(b, err)
		ends = append(ends, end)
	}
	client := marked.NewClient(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.DefaultProduceTopic(names.Control))
	for n := range control.MaxMarks {
		client.Produce(b.Context(), control.Cancel(control.Match{ID: fmt.Sprintf("%026d", n)}, ends, "", time.Now()), nil)
	}
	kafkatest.Must(b, client.Flush(b.Context()))

	idleMiB := func(s *steered) float64 {
		before := liveMiB()
		defer s.work(plainTask, 100, nil)()
		return liveMiB() - before
	}
	marked.report(idleMiB(marked)-idleMiB(bare), "MiB-for-marks")
	var ratios []float64
	for range 10 {
		ratios = append(ratios, compare(bare, marked), compare(marked, bare))
	}
	if stats, err := marked.inspector.Stats(b.Context()); err != nil || stats.CancelMarks != control.MaxMarks {
		b.Errorf("there are %d marks: %v", stats.CancelMarks, err)
	}
	b.Logf("the ratios are %.2f", ratios)
	marked.report(median(ratios), "of-the-rate")
}

// BenchmarkTrackedJobs asks about jobs that have succeeded, and then awaits new ones.
func BenchmarkTrackedJobs(b *testing.B) {
	for _, jobs := range []int{100_000, 1_000_000} {
		b.Run(fmt.Sprint(jobs), func(b *testing.B) {
			s := newSteered(b)
			ids := s.add(jobs, 0)
			s.report(s.rate(trackedTask, jobs), "jobs/s")
			sample := make([]string, 500)
			for i := range sample {
				sample[i] = ids[i*jobs/len(sample)]
			}
			ask := func(ids []string) (millis []float64) {
				for _, id := range ids {
					start := time.Now()
					if status, err := s.inspector.Job(b.Context(), id); err != nil || status.State != inspect.JobSucceeded {
						b.Fatalf("%+v: %v", status, err)
					}
					millis = append(millis, millisSince(start))
				}
				return millis
			}
			before, start := liveMiB(), time.Now()
			ask(sample[:60]) // which are in all partitions
			s.report(time.Since(start).Seconds(), "s-to-catch-up")
			s.report(liveMiB()-before, "MiB")
			calls := ask(sample)
			s.report(median(calls), "ms-Job-median")
			s.report(p99(calls), "ms-Job-p99")

			ends := make(chan time.Time, 1)
			s.work(trackedTask, 10, func(context.Context, shareq.Job[int]) error {
				time.Sleep(50 * time.Millisecond)
				ends <- time.Now()
				return nil
			})
			var delays []float64
			for range 100 {
				if status, err := s.inspector.Await(b.Context(), s.add(1, 0)[0]); err != nil || status.State != inspect.JobSucceeded {
					b.Fatalf("%+v: %v", status, err)
				}
				delays = append(delays, millisSince(<-ends))
			}
			s.report(median(delays), "ms-Await-median")
		})
	}
}

// BenchmarkStatsOfTimers reads the stats of a million timers twice.
func BenchmarkStatsOfTimers(b *testing.B) {
	const timers = 1_000_000
	s := newSteered(b)
	writer, err := partlog.NewWriter(s.Connection(), topology.For(s.name, "").Timers)
	kafkatest.Must(b, err)
	defer writer.Close()
	job, results := (&wire.Copy{Job: wire.Job{Value: make([]byte, 100)}}).Record(""), make(chan error, 10_000)
	for range timers / cap(results) {
		for range cap(results) {
			write, _ := wait.Timer{Key: wait.NewKey(), Due: time.Now().Add(time.Hour), Record: job}.Encode(0)
			write.Done = func(err error) { results <- err }
			writer.Start(b.Context(), write)
		}
		for range cap(results) {
			kafkatest.Must(b, <-results)
		}
	}
	before := liveMiB()
	for _, unit := range []string{"ms-first", "ms-second"} {
		start := time.Now()
		if stats, err := s.inspector.Stats(b.Context()); err != nil || stats.WaitingTimers != timers {
			b.Fatalf("%+v: %v", stats, err)
		}
		s.report(millisSince(start), unit)
	}
	s.report(liveMiB()-before, "MiB")
}
