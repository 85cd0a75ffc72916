package worker

import (
	"context"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/internal/share"
)

// meterOneJob returns all that the metrics do for a job that has a fetch to itself.
func meterOneJob(t testing.TB) func() {
	mux := shareq.NewMux()
	shareq.NewTask[int]("count").Handle(mux, func(context.Context, shareq.Job[int]) error { return nil })
	w, err := New(Config{Brokers: []string{"127.0.0.1:9092"}, Queue: "mail", Metrics: prometheus.NewRegistry()}, mux)
	kafkatest.Must(t, err)
	fetch, now := []*share.Record{{Record: &kgo.Record{Topic: "mail"}}}, time.Now()
	d := &delivery{deliveries: 1}
	var tally share.Tally
	tally.Confirmed[share.Accept] = 1
	return func() {
		w.metrics.backlog.noteDelivered(fetch)
		k := w.kinds.find("count")
		k.metrics.started(d, now)
		k.metrics.ran(result{outcome: shareq.Succeeded}, time.Millisecond)
		w.metrics.tally(tally)
	}
}

func TestMetricsAllocateNothingForAJob(t *testing.T) {
	if allocations := testing.AllocsPerRun(1000, meterOneJob(t)); allocations > 0 {
		t.Errorf("%v allocations for each job", allocations)
	}
}

func BenchmarkMetricsOfOneJob(b *testing.B) {
	meter := meterOneJob(b)
	b.ReportAllocs()
	for b.Loop() {
		meter()
	}
}

func TestWhatAPartitionsProgressShows(t *testing.T) {
	for name, tc := range map[string]struct{ start, end, unsettled, lag, delivered, window, deleted int64 }{
		"a new group on a trimmed topic":      {500, 900, -1, -1, 0, 0, 0},
		"held before any acknowledgement":     {0, 900, 0, -1, 100, 100, 0},
		"finished jobs behind a slow one":     {0, 900, 100, 500, 0, 300, 0},
		"all done, the start not yet written": {0, 900, 100, 0, 900, 0, 0},
		"all done and deleted":                {900, 900, 100, 0, 900, 0, 0},
		"deleted before any acknowledgement":  {500, 900, 0, -1, 0, 0, 500},
		"deleted, some of them finished":      {500, 900, 100, 700, 0, 0, 300},
		"a lag newer than the log's end":      {0, 900, 800, 150, 950, 100, 0},
	} {
		p := admin.Progress{Span: kafkalog.Span{Start: tc.start, End: tc.end}, Unsettled: tc.unsettled, Lag: tc.lag}
		if window, deleted := windowUsed(p, tc.delivered), p.Deleted(); window != tc.window || deleted != tc.deleted {
			t.Errorf("%s: a window of %d and %d deleted, want %d and %d", name, window, deleted, tc.window, tc.deleted)
		}
	}
}
