package worker_test

import (
	"crypto/rand"
	"math"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/internal/rule"
	"github.com/shareq-go/shareq/internal/wait"
	"github.com/shareq-go/shareq/internal/wire"
)

// sized returns the number of something in a test, which is the larger with -long.
func sized(usual, long int) int {
	if *longTests {
		return long
	}
	return usual
}

// addFinishedAtGates writes the records that so many jobs leave which have passed a limit.
func (r *rig) addFinishedAtGates(jobs int) {
	r.t.Helper()
	_, partitions, err := kafkalog.Describe(r.t.Context(), r.Client, r.names().Gates)
	kafkatest.Must(r.t, err)
	record, _, err := stepTask.Record(r.t.Context(), r.queue, step{})
	kafkatest.Must(r.t, err)
	var job wire.Copy
	job.Job, err = wire.ParseJob(record)
	kafkatest.Must(r.t, err)
	producer := r.NewClient(kgo.RecordPartitioner(kgo.ManualPartitioner()))
	outcome := kgo.AbortingFirstErrPromise(producer)
	for n := range jobs {
		entry := wait.Entry{Rule: rule.Rule{ID: rule.ID{Type: rule.Concurrency, Name: "key"}, Limit: 1}, Key: strconv.Itoa(n), Job: &job, At: time.Now()}
		write, err := entry.Encode(partitions)
		kafkatest.Must(r.t, err)
		value, _ := write.Body()
		for _, value := range [][]byte{value, nil} {
			producer.Produce(r.t.Context(), &kgo.Record{Topic: r.names().Gates, Partition: write.Partition, Key: write.Key, Value: value}, outcome.Promise())
		}
	}
	kafkatest.Must(r.t, outcome.Err())
}

func TestATakeoverDoesNotReadTheJobsThatHaveFinished(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	n := r.newNetwork()
	r.readyInspector()
	takeOver := func(after string) (bytesRead int64) {
		var runs journal
		const keys = 50 // and so some in each partition
		for key := range keys {
			r.addKeyed(strconv.Itoa(key), "succeed", 1)
		}
		began := time.Now()
		n.bytesRead.Store(0)
		w := r.start(ruledMux(runs.succeed, oneAtOnce))
		runs.await(t, keys)
		bytesRead = n.bytesRead.Load()
		t.Logf("%s: %v from the start to the last job, and %d KiB read", after, time.Since(began).Round(10*time.Millisecond), bytesRead>>10)
		r.awaitNoLag()
		time.Sleep(time.Second) // nothing outside the worker says that its snapshots are stored
		w.stop()
		return bytesRead
	}
	takeOver("at first")
	takeOver("with no finished job")
	r.addFinishedAtGates(sized(50_000, 4_000_000))
	whole := takeOver("with finished jobs that no owner has seen")
	if live := takeOver("after that owner"); live > whole/10 {
		t.Errorf("%d bytes were read, and the whole log is %d", live, whole)
	}
}

// awaitNoLag waits until the queue's two topics have no job. Unlike drain, it reads none of the others.
func (r *rig) awaitNoLag() {
	r.t.Helper()
	for _, group := range r.names().ShareGroups() {
		for left := int64(math.MaxInt64); left > 0; {
			before := left
			kafkatest.Eventually(r.t, "the backlog has shrunk", func() bool {
				progress, err := admin.ReadProgress(r.t.Context(), r.Client, group.Name, group.Topic)
				left = 0
				for _, p := range progress {
					left += p.Backlog()
				}
				return err == nil && left < before
			})
		}
	}
}

func TestCancellingByIDReadsFewOfTheTimers(t *testing.T) {
	t.Parallel()
	const cancels = 40
	timers := sized(10_000, 200_000)
	r := newRig(t, 2)
	n, in := r.newNetwork(), r.readyInspector()
	ids := r.add("succeed", timers, shareq.After(time.Hour))
	w := r.start(stepMux(new(journal).succeed))
	w.awaitMetric(timers, "shareq_timers_waiting")
	all := n.bytesRead.Swap(0)
	for i := range cancels {
		kafkatest.Must(t, in.Cancel(t.Context(), inspect.Match{ID: ids[i*timers/cancels]}))
		w.awaitMetric(i+1, "shareq_cancelled_jobs_total")
	}
	read := n.bytesRead.Load()
	if t.Logf("%d cancellations read %d KiB, and making the timers %d KiB", cancels, read>>10, all>>10); read > all {
		t.Error("that is more")
	}
}

func TestAMillionUniqueKeysFitInLittleMemory(t *testing.T) {
	t.Parallel()
	if !*longTests || !kafkatest.Real() {
		t.Skip("needs -long, and real Kafka")
	}
	r := newRig(t, 8)
	r.cfg.Concurrency = 100
	steps := make([]step, 1_000_000)
	for i := range steps {
		steps[i].Key = strconv.Itoa(i)
	}
	_, err := stepTask.EnqueueMany(t.Context(), r.queue, steps)
	kafkatest.Must(t, err)
	c := r.children()
	c.env = []string{childIsUnique + "=true"}
	process := c.spawn().process
	for admin.CheckDrained(t.Context(), r.Client, r.names()) != nil {
		time.Sleep(10 * time.Second) // each look reads all of the gates
	}
	peak, err := kafkatest.PeakMiB(process.Pid)
	kafkatest.Must(t, err)
	if t.Logf("the worker's peak is %.0f MiB", peak); peak > 400 {
		t.Error("that is over 400")
	}
}

func TestASecondSearchReadsNoWaitingChainAgain(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		const chains = 200
		r.readyInspector()
		w := r.start(stepMux(new(journal).succeed))
		var last string
		for range chains {
			last = r.send(stepTask.Spec(step{Key: rand.Text()}, shareq.After(time.Hour)).Then(does("succeed")))
		}
		w.awaitMetric(chains, "shareq_timers_waiting")
		w.stop()
		n := r.newNetwork()
		in, err := inspect.New(inspect.Config{Brokers: r.Brokers, KafkaOptions: r.cfg.KafkaOptions, Queue: r.cfg.Queue})
		kafkatest.Must(t, err)
		defer in.Close()
		bytesFor := func(id string, want inspect.JobState) int64 {
			if status, err := in.Job(t.Context(), id); err != nil || status.State != want {
				t.Errorf("job %s is %s, want %s: %v", id, status.State, want, err)
			}
			return n.bytesRead.Swap(0)
		}
		if first, second := bytesFor("one", inspect.JobUnknown), bytesFor("another", inspect.JobUnknown); second > first/5 {
			t.Errorf("the first search read %d bytes, and the second %d", first, second)
		}
		bytesFor(last+"/then/1", inspect.JobWaiting)
	})
}
