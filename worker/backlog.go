package worker

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/singleflight"

	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/share"
	"github.com/shareq-go/shareq/internal/topology"
)

const (
	backlogTimeout = 3 * time.Second  // well inside Prometheus's usual ten
	backlogReuse   = time.Second      // so that frequent scrapes do not load the brokers
	lossTimeout    = 15 * time.Second // longer, because there is no second chance
)

type partition struct {
	topic  string
	number int32
}

// backlog collects what only the brokers know. It asks them when it is scraped, so
// it costs an idle worker nothing. What it cannot read it leaves out, because an
// autoscaler would take a zero or an old value for the truth.
//
// Its figures are the whole group's, and have the names that `shareq stats` gives them.
type backlog struct {
	w                         *Worker
	up, queued, retry, window *prometheus.Desc
	deleted                   prometheus.Counter
	flight                    singleflight.Group

	mu        sync.Mutex
	last      reading
	delivered map[partition]int64 // the offset after the newest that this worker got
	counted   map[partition]int64 // deleted jobs are counted up to this offset
}

// reading is one look at the brokers.
type reading struct {
	at      time.Time
	err     error
	jobs    map[string]int64 // by topic
	windows map[partition]float64
}

func newBacklog(m *metrics) *backlog {
	desc := func(name, help string, labels ...string) *prometheus.Desc {
		return prometheus.NewDesc("shareq_stats_"+name, help, labels, m.labels)
	}
	return &backlog{
		w:         m.w,
		up:        desc("up", "Whether this scrape could read the queue."),
		queued:    desc("backlog", "Jobs in the queue's topic that are waiting or running."),
		retry:     desc("retry_backlog", "Due retries and replays that are waiting or running."),
		window:    desc("window_used_ratio", "About how much of a partition's window is in use. At 1 it delivers no new job.", "topic", "partition"),
		deleted:   prometheus.NewCounter(prometheus.CounterOpts(m.opts("stats_deleted_jobs_total", "Unfinished jobs that this worker found removed from their topic, as by retention."))),
		delivered: map[partition]int64{}, counted: map[partition]int64{},
	}
}

func (b *backlog) Describe(descs chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{b.up, b.queued, b.retry, b.window, b.deleted.Desc()} {
		descs <- desc
	}
}

func (b *backlog) Collect(series chan<- prometheus.Metric) {
	send := func(desc *prometheus.Desc, value float64, labels ...string) {
		series <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	defer b.deleted.Collect(series)
	var r reading
	if b.w.phase.Load() == working {
		r = b.current()
	}
	if r.jobs == nil {
		send(b.up, 0)
		return
	}
	send(b.up, 1)
	send(b.queued, float64(r.jobs[b.w.names.Queue]))
	send(b.retry, float64(r.jobs[b.w.names.Retry]))
	for p, used := range r.windows {
		send(b.window, used, p.topic, strconv.Itoa(int(p.number)))
	}
}

// current returns a fresh reading, or an empty one in good time. A request to a
// frozen broker can outlast its context, though not the store's client.
func (b *backlog) current() reading {
	select {
	case result := <-b.flight.DoChan("", func() (any, error) { return b.refresh(), nil }):
		return result.Val.(reading)
	case <-time.After(backlogTimeout):
		return reading{}
	}
}

// lookForLosses must come before the first fetch, which makes the broker skip what
// retention has removed, and leaves no trace of it.
func (b *backlog) lookForLosses(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, lossTimeout)
	defer cancel()
	b.read(ctx, nil) // a failure keeps no job from running, and a scrape reports one that lasts
}

func (b *backlog) refresh() reading {
	b.mu.Lock()
	last, delivered := b.last, maps.Clone(b.delivered) // taken first, so that no window seems fuller than it is
	b.mu.Unlock()
	if time.Since(last.at) < backlogReuse {
		return last
	}
	ctx, cancel := context.WithTimeout(context.Background(), backlogTimeout)
	defer cancel()
	r := b.read(ctx, delivered)
	if r.err != nil && last.err == nil && !b.w.isDraining() {
		b.w.log.Warn("cannot read the backlog, so the metrics leave it out", "error", r.err)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.last = r
	return r
}

func (b *backlog) read(ctx context.Context, delivered map[partition]int64) reading {
	groups := b.w.names.ShareGroups()
	progress := make([][]admin.Progress, len(groups))
	var reads errgroup.Group
	for i, group := range groups {
		reads.Go(func() (err error) {
			progress[i], err = b.readGroup(ctx, group)
			return err
		})
	}
	if err := reads.Wait(); err != nil {
		return reading{at: time.Now(), err: err}
	}
	r := reading{at: time.Now(), jobs: map[string]int64{}, windows: map[partition]float64{}}
	for i, group := range groups {
		for _, p := range progress[i] {
			at := partition{group.Topic, p.Partition}
			r.jobs[at.topic] += p.Backlog()
			r.windows[at] = min(float64(windowUsed(p, delivered[at]))/float64(b.w.window), 1)
		}
	}
	return r
}

// readGroup reads a group's progress, and counts the jobs that it shows deleted.
func (b *backlog) readGroup(ctx context.Context, of topology.ShareGroup) ([]admin.Progress, error) {
	group, topic := of.Name, of.Topic
	first, err := admin.ReadProgress(ctx, b.w.store.client, group, topic)
	if err != nil || !slices.ContainsFunc(first, func(p admin.Progress) bool { return p.Deleted() > 0 }) {
		return first, err
	}
	// A job that arrives between the log's end and the lag being read looks like a deleted one.
	second, err := admin.ReadProgress(ctx, b.w.store.client, group, topic)
	for i := range min(len(first), len(second)) {
		p := first[i]
		p.End = second[i].End
		b.countDeleted(topic, p)
	}
	return second, err
}

func (b *backlog) countDeleted(topic string, p admin.Progress) {
	at := partition{topic, p.Partition}
	b.mu.Lock()
	defer b.mu.Unlock()
	if jobs := min(p.Deleted(), p.Start-b.counted[at]); jobs > 0 {
		b.counted[at] = p.Start
		b.deleted.Add(float64(jobs))
		b.w.log.Error("unfinished jobs are gone from their topic; enqueue them again from their origin, and raise retention.ms and retention.bytes",
			"topic", topic, "partition", p.Partition, "jobs", jobs, "before_offset", p.Start)
	}
}

// noteDelivered takes the records of one fetch.
func (b *backlog) noteDelivered(records []*share.Record) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for i, r := range records {
		if i+1 == len(records) || records[i+1].Partition != r.Partition {
			at := partition{r.Topic, r.Partition}
			b.delivered[at] = max(b.delivered[at], r.Offset+1)
		}
	}
}

// windowUsed estimates what a partition's window spans: as far as this worker was
// delivered, and as many offsets as are settled. The start that Kafka reports is one
// write behind, so the last acknowledgement may still count.
func windowUsed(p admin.Progress, delivered int64) int64 {
	if p.Backlog() == 0 {
		return 0
	}
	first := max(p.Start, p.Unsettled)
	return max(min(delivered, p.End)-first, p.End-first-p.Backlog())
}
