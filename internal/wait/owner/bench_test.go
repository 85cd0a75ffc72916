package owner

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/internal/wait"
)

// Each benchmark is one run on a real cluster:
//
//	SHAREQ_TEST_BROKERS=127.0.0.1:9092 go test -run - -bench . -benchtime 1x ./internal/wait/owner

const benchPartitions = 16

func benchRig(b *testing.B, brokers []string) *rig {
	r := newRig(b, kafkatest.Connect(b, brokers), benchPartitions)
	r.arrivals.Close()
	return r
}

// lateness collects what OnFire is told.
type lateness struct {
	mu   sync.Mutex
	late []time.Duration
}

func (l *lateness) observe(cfg *Config) {
	cfg.OnFire = func(late time.Duration) {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.late = append(l.late, late)
	}
}

func (l *lateness) report(b *testing.B, n int) {
	kafkatest.Eventually(b, "all have fired", func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		return len(l.late) >= n
	})
	slices.Sort(l.late)
	for unit, i := range map[string]int{"min-ms": 0, "p50-ms": n / 2, "p99-ms": n * 99 / 100, "max-ms": n - 1} {
		b.ReportMetric(l.late[i].Seconds()*1000, unit)
	}
	b.ReportMetric(0, "ns/op")
}

// BenchmarkLateness sets and fires 1,000 timers a second, each two seconds ahead.
func BenchmarkLateness(b *testing.B) {
	brokers := kafkatest.StartPrivate(b, 1).Brokers
	for _, name := range []string{"cold-broker", "cached", "read-again"} {
		b.Run(name, func(b *testing.B) {
			const n = 20_000
			r, own := benchRig(b, brokers), (*rig).own
			if name == "read-again" {
				own = (*rig).ownWithFullCache
			}
			var fired lateness
			r.awaitPartitions(own(r, fired.observe), benchPartitions)
			var sets errgroup.Group
			start := time.Now()
			for i := range n {
				at := start.Add(time.Duration(i) * time.Millisecond)
				time.Sleep(time.Until(at))
				sets.Go(func() error { return r.writer.write(b.Context(), kibibyte(at.Add(2*time.Second))) })
			}
			must(b, sets.Wait())
			fired.report(b, n)
		})
	}
}

func BenchmarkSameInstant(b *testing.B) {
	const n = 100_000
	r := benchRig(b, kafkatest.StartPrivate(b, 1).Brokers)
	var fired lateness
	r.awaitPartitions(r.own(fired.observe), benchPartitions)
	start := time.Now()
	due := start.Add(20 * time.Second)
	r.setEach(n, func(int) wait.Timer { return kibibyte(due) })
	b.ReportMetric(n/time.Since(start).Seconds(), "sets/s")
	fired.report(b, n)
	r.awaitCount(wait.Counts{})
	if got := r.arrived(); got != n {
		b.Errorf("%d records arrived, want %d", got, n)
	}
}

// BenchmarkRestart times an owner's process from its start until every partition
// fires: first in an empty group, then straight after a SIGKILL.
func BenchmarkRestart(b *testing.B) {
	brokers := kafkatest.StartPrivate(b, 1).Brokers
	for _, n := range []int{100_000, 300_000, 1_000_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			r := benchRig(b, brokers)
			r.setEach(n, func(int) wait.Timer { return kibibyte(time.Now().Add(time.Hour)) })
			for _, name := range []string{"first", "killed"} {
				goal := r.arrived() + benchPartitions
				r.setEach(benchPartitions, func(i int) wait.Timer { return named(keyIn(int32(i), benchPartitions), time.Now()) })
				start := time.Now()
				pid, kill := r.spawn(processSettings{})
				kafkatest.Eventually(b, "every partition fires", func() bool { return r.arrived() >= goal })
				b.ReportMetric(time.Since(start).Seconds(), name+"-s")
				b.ReportMetric(peakMiB(b, pid), name+"-MiB")
				time.Sleep(time.Second) // a timer without its tombstone would count twice
				kill()
			}
			b.ReportMetric(0, "ns/op")
		})
	}
}

// BenchmarkBacklog is the worst case for memory: a full index, a full cache and firing at full speed.
func BenchmarkBacklog(b *testing.B) {
	const n = 1_000_000
	r := benchRig(b, kafkatest.StartPrivate(b, 1).Brokers)
	r.setEach(n, func(int) wait.Timer { return kibibyte(time.Now()) })
	start := time.Now()
	pid, _ := r.spawn(processSettings{})
	kafkatest.Eventually(b, "all have fired", func() bool { return r.arrived() >= n })
	b.ReportMetric(time.Since(start).Seconds(), "s")
	b.ReportMetric(cpuTime(b, pid).Seconds(), "cpu-s")
	b.ReportMetric(peakMiB(b, pid), "MiB")
	b.ReportMetric(0, "ns/op")
}

// BenchmarkLargeTimers gives an owner's process 900 KB timers that are due two
// seconds after they are set.
func BenchmarkLargeTimers(b *testing.B) {
	for _, c := range []struct {
		name  string
		n     int
		timer func(int, time.Time) wait.Timer
	}{{"zstd-200", 200, compressible}, {"zstd-2000", 2000, compressible}, {"random-300", 300, random}} {
		b.Run(c.name, func(b *testing.B) {
			cluster := kafkatest.Start(b)
			cluster.Options = []kgo.Opt{kgo.ProducerBatchCompression(kgo.ZstdCompression())}
			r := newRig(b, cluster, benchPartitions)
			r.arrivals.Close()
			b.Cleanup(func() { _, _ = r.Admin.DeleteTopics(context.Background(), r.topic, r.target) })
			pid, _ := r.spawn(processSettings{})
			r.set(kibibyte(time.Now()))
			kafkatest.Eventually(b, "the owner fires", func() bool { return r.arrived() == 1 })
			b.ReportMetric(peakMiB(b, pid), "idle-MiB")
			start := time.Now()
			timer := c.timer(900_000, start.Add(2*time.Second))
			r.setEach(c.n, func(int) wait.Timer { return wait.Timer{Key: wait.NewKey(), Due: timer.Due, Record: timer.Record} })
			kafkatest.Eventually(b, "all have fired", func() bool { return r.arrived() > c.n })
			b.ReportMetric(time.Since(start).Seconds(), "s")
			b.ReportMetric(cpuTime(b, pid).Seconds(), "cpu-s")
			b.ReportMetric(peakMiB(b, pid), "MiB")
			b.ReportMetric(0, "ns/op")
		})
	}
}

// BenchmarkIdle reports the share of a core that an owner's process takes with no timers.
func BenchmarkIdle(b *testing.B) {
	const period = 30 * time.Second
	r := benchRig(b, kafkatest.Start(b).Brokers)
	pid, _ := r.spawn(processSettings{})
	r.set(kibibyte(time.Now()))
	kafkatest.Eventually(b, "the owner fires", func() bool { return r.arrived() == 1 })
	time.Sleep(time.Second)
	before := cpuTime(b, pid)
	time.Sleep(period)
	b.ReportMetric(100*(cpuTime(b, pid)-before).Seconds()/period.Seconds(), "%core")
	b.ReportMetric(0, "ns/op")
}

// cpuTime returns how long the threads of a Linux process have run.
func cpuTime(b *testing.B, pid int) (sum time.Duration) {
	threads, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
	must(b, err)
	for _, thread := range threads {
		stats, err := os.ReadFile(thread)
		must(b, err)
		var ran time.Duration
		_, err = fmt.Sscan(string(stats), &ran)
		must(b, err)
		sum += ran
	}
	return sum
}

func (r *rig) arrived() (n int) {
	spans, err := kafkalog.Spans(r.t.Context(), r.Client, r.target)
	must(r.t, err)
	for _, span := range spans {
		n += int(span.End)
	}
	return n
}

func peakMiB(b *testing.B, pid int) float64 {
	peak, err := kafkatest.PeakMiB(pid)
	must(b, err)
	return peak
}
