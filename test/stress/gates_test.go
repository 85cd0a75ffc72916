package stress

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/internal/topology"
)

// fleet is three workers, which share the gates.
type fleet struct {
	*queue
	workers []*process
}

func (q *queue) spawnFleet(settings ...string) *fleet {
	q.b.Helper()
	f := &fleet{queue: q}
	for range 3 {
		f.workers = append(f.workers, q.spawn(settings...))
	}
	for _, p := range f.workers {
		q.awaitReady(p)
	}
	f.awaitOwners()
	return f
}

func (f *fleet) awaitOwners() {
	f.b.Helper()
	group := topology.For(f.name, "").Gates
	f.await("the gates have their owners", func() bool {
		groups, _ := f.Admin.DescribeGroups(f.b.Context(), group)
		assigned := len(groups.AssignedPartitions()[group])
		return groups[group].State == "Stable" && len(groups[group].Members) == len(f.workers) && assigned == int(f.partitions)
	})
}

// deploy replaces each worker in turn with one that has the settings.
func (f *fleet) deploy(settings ...string) {
	f.b.Helper()
	for i, old := range f.workers {
		f.workers[i] = f.spawn(settings...)
		f.awaitReady(f.workers[i])
		terminate(old)
	}
}

// withAndWithoutDeploys gives run a function that returns once a state holds, and meanwhile deploys again and again, or not.
func withAndWithoutDeploys(b *testing.B, settings []string, run func(f *fleet, await func(what string, holds func() bool))) {
	for _, deploys := range []bool{false, true} {
		b.Run(fmt.Sprintf("deploys=%t", deploys), func(b *testing.B) {
			q := newQueue(b, 8)
			settings := slices.Clone(settings)
			if i := slices.Index(settings, "ordered"); i >= 0 {
				settings[i] = "SHAREQ_QUEUES=" + q.name + ":ordered"
				settings = append(settings, "SHAREQ_QUEUE=")
			}
			f := q.spawnFleet(settings...)
			run(f, func(what string, holds func() bool) {
				for deadline := time.Now().Add(*patience); deploys && !holds() && time.Now().Before(deadline); {
					f.deploy(settings...)
					f.within(time.Second, holds)
				}
				f.await(what, holds)
			})
			q.report(float64(len(q.processes)-3), "replaced")
		})
	}
}

func (f *fleet) allEnded() bool { return f.ledger.endedJobs() == f.enqueued }

// BenchmarkAConcurrencyLimitThatBinds reports how much of a limit of 5 is used by jobs of 100 ms.
func BenchmarkAConcurrencyLimitThatBinds(b *testing.B) {
	const limit = 5
	withAndWithoutDeploys(b, []string{withRules("concurrency 5")}, func(f *fleet, await func(string, func() bool)) {
		all := f.producer([]byte("tenant")).enqueue(600, works(100*time.Millisecond))
		await("the jobs have ended", f.allEnded)
		runs := f.ledger.runs(all)
		most, busy := overlap(runs)
		f.report(100*busy.Seconds()/limit/runs[len(runs)-1].at.Sub(runs[0].at).Seconds(), "%-used")
		if f.wantStarts(all, 1); most != limit {
			f.b.Errorf("%d jobs ran at once", most)
		}
	})
}

// BenchmarkARateThatBinds reports how much of 20 starts a second is used by jobs of 100 ms.
func BenchmarkARateThatBinds(b *testing.B) {
	const limit = 20
	withAndWithoutDeploys(b, []string{withRules("rate 20")}, func(f *fleet, await func(string, func() bool)) {
		all := f.producer([]byte("tenant")).enqueue(13*limit, works(100*time.Millisecond))
		await("the jobs have ended", f.allEnded)
		starts := startsOf(f.ledger.runs(all))
		f.report(100*float64(len(starts)-limit)/limit/starts[len(starts)-1].at.Sub(starts[limit-1].at).Seconds(), "%-used")
		if f.wantStarts(all, 1); mostWithin(starts, time.Second) != limit {
			f.b.Errorf("%d jobs started in a second", mostWithin(starts, time.Second))
		}
	})
}

// BenchmarkAnOrderedQueue reports the rate of 96 keys whose jobs take no time, and every tenth fails once.
func BenchmarkAnOrderedQueue(b *testing.B) {
	const keys = 96 // a multiple of the partitions, so that the producer keeps each key to one
	withAndWithoutDeploys(b, []string{"ordered"}, func(f *fleet, await func(string, func() bool)) {
		all := f.producer(nil).enqueueEach(keys*200, func(job int) []shareq.EnqueueOption {
			opts := []shareq.EnqueueOption{shareq.Key(strconv.Itoa(job % keys))}
			if job%10 == 0 {
				opts = append(opts, failsOnce(10*time.Millisecond))
			}
			return opts
		})
		await("the jobs have ended", f.allEnded)
		runs := f.ledger.runs(all)
		f.report(float64(all.len())/runs[len(runs)-1].at.Sub(runs[0].at).Seconds(), "jobs/s")
		var succeededOf [keys]int
		for _, e := range runs {
			if e.job/keys != succeededOf[e.job%keys] {
				f.b.Fatalf("job %d of a key ran after %d had succeeded", e.job/keys, succeededOf[e.job%keys])
			}
			if e.kind == succeeded {
				succeededOf[e.job%keys]++
			}
		}
	})
}

// BenchmarkManyGatesThatBind reports the rate of 2,000 keys under a limit of 1, whose jobs came in runs of
// 8. A few slow jobs make the keys drift apart, so that their next jobs lie all over the gates' topic.
func BenchmarkManyGatesThatBind(b *testing.B) {
	q := newQueue(b, 8)
	f := q.spawnFleet(withRules("concurrency 1"), "SHAREQ_CONCURRENCY=1000")
	kafkatest.Must(b, q.inspector.Pause(b.Context(), inspect.Match{All: true}))
	producer, random := q.producer(nil), rand.New(rand.NewPCG(1, 0))
	var records []*kgo.Record
	for job := range 100_000 {
		opts := []shareq.EnqueueOption{shareq.ID(strconv.Itoa(job))}
		if random.IntN(20) == 0 {
			opts = append(opts, works(500*time.Millisecond))
		}
		record, _, err := task.Record(b.Context(), producer.target, []byte(strconv.Itoa(job/8%2000)), opts...)
		kafkatest.Must(b, err)
		record.Partition = int32(job / 8 % 8)
		records = append(records, record)
	}
	kafkatest.Must(b, producer.client.ProduceSync(b.Context(), records...).FirstErr())
	q.enqueued = len(records)
	began := time.Now()
	kafkatest.Must(b, q.inspector.Resume(b.Context(), inspect.Match{All: true}))
	f.await("the jobs have ended", f.allEnded)
	f.report(float64(q.enqueued)/time.Since(began).Seconds(), "jobs/s")
	f.wantStarts(f.all(), 1)
}

// BenchmarkAThousandDuplicates enqueues them over several seconds, during all of which the first is unfinished.
func BenchmarkAThousandDuplicates(b *testing.B) {
	withAndWithoutDeploys(b, []string{withRules("unique")}, func(f *fleet, await func(string, func() bool)) {
		producer, due := f.producer([]byte("report")), shareq.After(10*time.Second)
		sent := make(chan struct{})
		go func() {
			defer close(sent)
			for range 100 {
				producer.enqueue(10, due)
				time.Sleep(50 * time.Millisecond)
			}
		}()
		await("one has run", func() bool { return f.ledger.endedJobs() > 0 })
		<-sent
		f.await("the queue is empty", f.isEmpty)
		if starts := f.ledger.count(started, f.all()); starts != 1 {
			f.b.Errorf("%d of them ran", starts)
		}
	})
}

// BenchmarkChangesThatNeverStop reports the longest time between two runs of a debounced job whose most is 2 s.
func BenchmarkChangesThatNeverStop(b *testing.B) {
	withAndWithoutDeploys(b, []string{withRules("debounce")}, func(f *fleet, await func(string, func() bool)) {
		const changes = 200
		producer := f.producer([]byte("document"))
		go func() {
			for range changes {
				producer.enqueue(1, works(300*time.Millisecond))
				time.Sleep(50 * time.Millisecond)
			}
		}()
		await("the last change has run", func() bool { return f.ledger.count(succeeded, jobs{changes - 1, changes}) > 0 })
		runs := f.ledger.runs(jobs{0, changes})
		starts, longest := startsOf(runs), time.Duration(0)
		for i := 1; i < len(starts); i++ {
			if longest = max(longest, starts[i].at.Sub(starts[i-1].at)); starts[i].job <= starts[i-1].job {
				f.b.Errorf("change %d ran after change %d", starts[i].job, starts[i-1].job)
			}
		}
		f.report(float64(len(starts)), "runs")
		f.report(longest.Seconds(), "s-longest-gap")
		if most, _ := overlap(runs); most != 1 {
			f.b.Errorf("%d ran at once", most)
		}
	})
}

func (f *fleet) waitingAtGates() int {
	stats, err := f.inspector.Stats(f.b.Context())
	kafkatest.Must(f.b, err)
	return int(stats.WaitingAtGates)
}

// BenchmarkALimitThatChanges deploys another limit while 100,000 jobs wait. The first of them take 20 ms.
func BenchmarkALimitThatChanges(b *testing.B) {
	for _, change := range []struct {
		name, rule string
		most       int
	}{{"lowered", "concurrency 2", 2}, {"raised", "concurrency 12", 12}, {"removed", "", 30}} {
		b.Run(change.name, func(b *testing.B) {
			f := newQueue(b, 8).spawnFleet(withRules("concurrency 5"))
			all := f.producer([]byte("tenant")).enqueue(110_000, works(20*time.Millisecond))
			f.await("they wait", func() bool { return f.backlog() == 0 && f.waitingAtGates() >= 100_000 })
			f.deploy(withRules(change.rule))
			f.awaitOwners()
			from := time.Now().Add(time.Second) // when the old limit's holders have ended
			time.Sleep(3 * time.Second)
			runs := slices.DeleteFunc(f.ledger.runs(all), func(e event) bool { return e.at.Before(from) })
			begun := map[int]bool{}
			runs = slices.DeleteFunc(runs, func(e event) bool {
				begun[e.job] = begun[e.job] || e.kind == started
				return !begun[e.job]
			})
			if most, _ := overlap(runs); most != change.most {
				b.Errorf("%d jobs ran at once, want %d", most, change.most)
			}

			f.deploy(withRules()) // so that the rest take no longer than they must
			for _, p := range f.workers {
				p.hurry()
			}
			f.awaitEnd()
			f.wantNoLossOrLetter()
			f.wantStarts(all, 1)
		})
	}
}

// latencies enqueues jobs one at a time, each with a key of its own, and returns how soon each started.
func (f *fleet) latencies(producer *producer, n int, opts ...shareq.EnqueueOption) (waits []time.Duration) {
	enqueuedAt := map[int]time.Time{}
	first := f.enqueued
	for i := range n {
		enqueuedAt[f.enqueued] = time.Now()
		producer.keyed("tenant-"+strconv.Itoa(i%1000)).enqueue(1, opts...)
		time.Sleep(10 * time.Millisecond)
	}
	added := jobs{first, f.enqueued}
	f.await("they have started", func() bool { return f.ledger.count(started, added) >= n })
	for e := range f.ledger.find(started, added) {
		waits = append(waits, e.at.Sub(enqueuedAt[e.job]))
	}
	return waits
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

// BenchmarkAFloodBehindALimit has one tenant enqueue many jobs under a limit of 5, and another one after them.
// It then stops all workers, and reports how soon a new one starts one of the flood's jobs that waited.
func BenchmarkAFloodBehindALimit(b *testing.B) {
	for _, size := range []int{100_000, 300_000, 1_000_000} {
		b.Run(fmt.Sprint("jobs=", size), func(b *testing.B) {
			q := newQueue(b, 8)
			producer, rules := q.producer([]byte("flood"), kgo.ProducerLinger(0), kgo.ProducerBatchMaxBytes(16<<10)), withRules("concurrency 5")
			flood := producer.enqueue(size, works(100*time.Millisecond))
			behind := producer.keyed("another").enqueue(8) // one in each partition
			began := time.Now()
			f := q.spawnFleet(rules)
			f.report(f.worstWait(behind, behind.len(), began).Seconds(), "s-behind")
			f.await("the flood is at its gate", func() bool { return f.backlog() == 0 })
			waits := f.latencies(producer, 200)
			f.report(milliseconds(median(waits)), "ms-later-median")
			f.report(milliseconds(slices.Max(waits)), "ms-later-most")
			f.reportPeak()

			terminate(f.workers...)
			held := f.inspectHolders()
			next := f.spawn(rules)
			f.awaitReady(next)
			f.workers = []*process{next}
			f.awaitOwners()
			owned := time.Now()
			f.await("a job that waited has started", func() bool { return next.count(started) > held })
			f.report(time.Since(owned).Seconds(), "s-takeover")
			f.report(next.peakMiB(), "MiB-new-owner")
			terminate(next)
			if most, _ := overlap(f.ledger.runs(flood)); most != 5 {
				b.Errorf("%d of the flood's jobs ran at once", most)
			}
		})
	}
}

func (f *fleet) inspectHolders() (holders int) {
	gates, err := f.inspector.Gates(f.b.Context(), 0)
	kafkatest.Must(f.b, err)
	for _, g := range gates {
		holders += g.Holding
	}
	return holders
}

// BenchmarkALimitThatDoesNotBind reports the rate and the latency of no-op jobs over 1,000 keys.
func BenchmarkALimitThatDoesNotBind(b *testing.B) {
	f := newQueue(b, 8).spawnFleet(withRules("concurrency 100"), "SHAREQ_CONCURRENCY=100", bufferVariable+"=1")
	producer := f.producer(nil, kgo.ProducerLinger(0), kgo.ProducerBatchMaxBytes(16<<10))
	began := time.Now()
	for key := range 1000 {
		producer.keyed("tenant-" + strconv.Itoa(key)).enqueue(100)
	}
	f.awaitEnd()
	f.report(float64(f.enqueued)/time.Since(began).Seconds(), "jobs/s")
	f.report(milliseconds(median(f.latencies(producer, 500))), "ms-median")
	f.wantStarts(f.all(), 1)
}
