package worker_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/bubble"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/shareqtest"
	"github.com/shareq-go/shareq/worker"
)

// series is one worker's values, named as in a scrape but without queue and group.
type series map[string]float64

func gatherSeries(t *testing.T, registry prometheus.Gatherer) series {
	t.Helper()
	families, err := registry.Gather()
	kafkatest.Must(t, err)
	all := series{}
	for _, family := range families {
		for _, m := range family.Metric {
			var pairs []string
			for _, label := range m.Label {
				if name := label.GetName(); name != "queue" && name != "group" {
					pairs = append(pairs, fmt.Sprintf("%s=%q", name, label.GetValue()))
				}
			}
			name, labels := family.GetName(), strings.TrimSuffix("{"+strings.Join(pairs, ",")+"}", "{}")
			if h := m.Histogram; h != nil {
				all[name+"_count"+labels], all[name+"_sum"+labels] = float64(h.GetSampleCount()), h.GetSampleSum()
			} else {
				all[name+labels] = m.GetCounter().GetValue() + m.GetGauge().GetValue()
			}
		}
	}
	return all
}

func (w *running) scrape() series { return gatherSeries(w.t, w.registry) }

func (s series) differences(want series) (found []string) {
	for name, value := range want {
		if got, ok := s[name]; !ok {
			found = append(found, name+" is missing")
		} else if got != value {
			found = append(found, fmt.Sprintf("%s = %v, want %v", name, got, value))
		}
	}
	return found
}

func (s series) has(want series) bool { return len(s.differences(want)) == 0 }

func (s series) want(t *testing.T, want series) {
	t.Helper()
	for _, difference := range s.differences(want) {
		t.Error(difference)
	}
}

func (w *running) awaitSeries(want series) {
	w.t.Helper()
	var last series
	defer func() { last.want(w.t, want) }() // says what was missing if the wait fails
	kafkatest.Eventually(w.t, "the metrics are as expected", func() bool {
		if last = w.scrape(); !last.has(want) {
			time.Sleep(100 * time.Millisecond) // the brokers are asked once a second
		}
		return last.has(want)
	})
}

// newCountingRig has long locks, because one that is lost to a busy machine would add a delivery.
func newCountingRig(t *testing.T, partitions int32) *rig {
	t.Helper()
	r := newRig(t, partitions)
	for _, group := range []string{r.names().Group, r.names().Retry} {
		r.SetGroup(group, "share.record.lock.duration.ms=30000")
	}
	r.cfg.Lease = time.Minute
	return r
}

func TestKnownSeriesStartAtZeroAndFollowTheConventions(t *testing.T) {
	registry := prometheus.NewPedanticRegistry()
	_, err := worker.New(worker.Config{Brokers: []string{"127.0.0.1:9092"}, Queue: "mail", Concurrency: 7, Metrics: registry}, stepMux(rejectAll))
	kafkatest.Must(t, err)
	got := gatherSeries(t, registry)
	got.want(t, series{
		"shareq_slots": 7, "shareq_worker_ready": 0, "shareq_stats_up": 0, "shareq_stats_deleted_jobs_total": 0, "shareq_locks_lost_total": 0,
		`shareq_jobs_total{kind="step",outcome="failed"}`: 0, `shareq_jobs_total{kind="(unknown)",outcome="interrupted"}`: 0,
		`shareq_job_wait_seconds_count{kind="step"}`: 0, `shareq_dead_letters_total{reason="crashed"}`: 0,
		`shareq_acknowledgement_failures_total{type="renew"}`: 0, `shareq_write_failures_total{target="timers"}`: 0,
	})
	if _, ok := got["shareq_stats_backlog"]; ok {
		t.Error("a worker that has not started reports a backlog")
	}
	problems, err := testutil.GatherAndLint(registry)
	if err != nil || len(problems) > 0 {
		t.Errorf("lint: %v %v", problems, err)
	}
}

func TestWorkersShareARegistry(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		broker, registry, mux := shareqtest.Start(t), prometheus.NewPedanticRegistry(), stepMux(rejectAll)
		mail, reports := broker.Config("mail"), broker.Config("reports")
		mail.Metrics, reports.Metrics = registry, registry
		stop := broker.Work(mail, mux)
		broker.Work(reports, mux)
		time.Sleep(time.Minute)
		if n, err := testutil.GatherAndCount(registry, "shareq_stats_backlog"); n != 2 {
			t.Errorf("%d backlogs, want 2: %v", n, err)
		}

		_, err := worker.New(mail, mux)
		mustContain(t, fmt.Sprint(err), `another worker of queue "mail"`)
		stop()
		broker.Work(mail, mux)
		time.Sleep(time.Minute)
		if n, err := testutil.GatherAndCount(registry, "shareq_stats_backlog"); n != 2 {
			t.Errorf("%d backlogs after a restart, want 2: %v", n, err)
		}
	})
}

func TestWaitsAreCountedFromTheDueTimeAndLeaveOutBackoff(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		broker, registry := shareqtest.Start(t), prometheus.NewRegistry()
		cfg := broker.Config("mail")
		cfg.Metrics = registry
		cfg.Retry.Backoff = func(attempt int, _ error) time.Duration {
			return []time.Duration{time.Second, 10 * time.Minute}[attempt-1]
		}
		_, err := stepTask.Enqueue(t.Context(), broker.Queue("mail"), step{}, shareq.After(time.Hour))
		kafkatest.Must(t, err)
		time.Sleep(time.Hour + time.Minute)

		broker.Work(cfg, stepMux(func(_ context.Context, job stepJob) error {
			if time.Sleep(20 * time.Second); job.Attempt < 3 {
				return errors.New("not yet")
			}
			return nil
		}))
		kafkatest.Must(t, broker.Drain(t.Context(), cfg))
		got := gatherSeries(t, registry)
		got.want(t, series{`shareq_job_duration_seconds_sum{kind="step"}`: 60, "shareq_timer_lateness_seconds_count": 1})
		if waited := got[`shareq_job_wait_seconds_sum{kind="step"}`]; waited < 60 || waited > 70 {
			t.Errorf("the job waited %v s, want the minute for which there was no worker", waited)
		}
	})
}

func TestUnknownKindsAddNoSeries(t *testing.T) {
	t.Parallel()
	const kinds = 10_000
	r := newCountingRig(t, 2)
	r.cfg.Concurrency, r.cfg.Retry.MaxAttempts = 200, 1
	w := r.start(stepMux(rejectAll))
	w.awaitSeries(series{"shareq_stats_up": 1})
	before := w.scrape()

	records := make([]*kgo.Record, kinds)
	for i := range records {
		records[i] = &kgo.Record{Topic: r.cfg.Queue, Value: []byte("{}"), Headers: []kgo.RecordHeader{{Key: "shareq-kind", Value: []byte("kind." + strconv.Itoa(i))}}}
	}
	records[0].Headers[0].Value = []byte("bad\xff\xfe")
	r.Produce(records...)
	w.awaitMetric(kinds, "shareq_dead_letters_total")
	w.awaitSeries(series{"shareq_stats_up": 1})
	after := w.scrape()
	if runs := after[`shareq_jobs_total{kind="(unknown)",outcome="failed"}`]; runs < kinds {
		t.Errorf("%v runs of unknown kinds, want %d", runs, kinds)
	}
	maps.DeleteFunc(after, func(name string, _ float64) bool { _, old := before[name]; return old })
	if len(after) > 0 {
		t.Errorf("%d new series: %.500v", len(after), fmt.Sprint(after))
	}
}

func (r *rig) written(topic string) (records float64) {
	r.t.Helper()
	ends, err := r.Admin.ListEndOffsets(r.t.Context(), topic)
	kafkatest.Must(r.t, errors.Join(err, ends.Error()))
	for _, end := range ends[topic] {
		records += float64(end.Offset)
	}
	return records
}

func TestCountersEqualAnIndependentCountOfAHundredThousandJobs(t *testing.T) {
	const jobs = 100_000
	r := newCountingRig(t, 4)
	r.cfg.Concurrency, r.cfg.Retry.MaxAttempts = 100, 2
	r.add("count", jobs)
	var succeeded, failed, snoozed, rejected atomic.Int64
	hasSnoozed := make([]atomic.Bool, jobs)
	w := r.start(stepMux(func(_ context.Context, job stepJob) error {
		switch n := job.Args.N; {
		case n%500 == 1, n%100 == 2 && job.Attempt == 1:
			failed.Add(1)
			return errors.New("no")
		case n%1000 == 3:
			rejected.Add(1)
			return shareq.Permanent(errors.New("never"))
		case n%200 == 4 && !hasSnoozed[n].Swap(true):
			snoozed.Add(1)
			return shareq.Snooze(time.Millisecond)
		}
		succeeded.Add(1)
		return nil
	}))
	r.drain()
	w.stop()

	got, runs := w.scrape(), float64(succeeded.Load()+failed.Load()+snoozed.Load()+rejected.Load())
	letters := r.written(r.cfg.DeadLetterTopic)
	got.want(t, series{
		`shareq_jobs_total{kind="step",outcome="succeeded"}`:   float64(succeeded.Load()),
		`shareq_jobs_total{kind="step",outcome="failed"}`:      float64(failed.Load()),
		`shareq_jobs_total{kind="step",outcome="snoozed"}`:     float64(snoozed.Load()),
		`shareq_jobs_total{kind="step",outcome="rejected"}`:    float64(rejected.Load()),
		`shareq_jobs_total{kind="step",outcome="interrupted"}`: 0,
		`shareq_job_duration_seconds_count{kind="step"}`:       runs,
		`shareq_dead_letters_total{reason="exhausted"}`:        jobs / 500,
		`shareq_dead_letters_total{reason="permanent"}`:        jobs / 1000,
		"shareq_locks_lost_total":                              0,
		"shareq_slots_busy":                                    0,
	})
	accepts, rejects := got[`shareq_acknowledgements_total{type="accept"}`], got[`shareq_acknowledgements_total{type="reject"}`]
	if records := jobs + r.written(r.names().Retry); accepts+rejects != records {
		t.Errorf("%v accepts and %v rejects for %v records", accepts, rejects, records)
	}
	// A job that is leased has been accepted, however it ends.
	if leases := got[`shareq_handoffs_total{type="lease"}`]; rejects > letters || rejects < letters-leases {
		t.Errorf("%v rejects for %v letters and %v leases", rejects, letters, leases)
	}
	if ended := float64(succeeded.Load()) + letters; ended != jobs {
		t.Errorf("%v jobs ended, want %d", ended, jobs)
	}
}
