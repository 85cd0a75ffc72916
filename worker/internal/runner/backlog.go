package runner

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/singleflight"

	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/share"
	"github.com/shareq-go/shareq/internal/topology"
	"github.com/shareq-go/shareq/worker/internal/metrics"
)

const (
	backlogTimeout = 3 * time.Second  // well inside Prometheus's usual ten
	backlogReuse   = time.Second      // so that frequent scrapes do not load the brokers
	lossTimeout    = 15 * time.Second // longer, because there is no second chance
)

type partition = metrics.Partition

// backlog reads what only the brokers know. It asks them when the metrics are scraped,
// so it costs an idle worker nothing.
type backlog struct {
	client  *kgo.Client
	names   topology.Set
	window  int
	log     *slog.Logger
	metrics *metrics.Metrics
	quiet   func() bool // a failure is no news
	paused  func() bool
	flight  singleflight.Group
	reader  admin.BacklogReader

	mu         sync.Mutex
	last       reading
	delivered  map[partition]int64 // the offset after the newest that this worker got
	counted    map[partition]int64 // deleted jobs are counted up to this offset
	beginnings map[partition]int64 // where the group's jobs begin, while the broker has no start for it
}

// reading is one look at the brokers.
type reading struct {
	*metrics.Backlog      // nil after an error
	crowded          bool // the group has come half a window past an unfinished job
	at               time.Time
	err              error
}

func (r *Runner) newBacklog() *backlog {
	return &backlog{
		client: r.control, names: r.cfg.Names, window: r.policy.Window, log: r.cfg.Log, metrics: r.metrics, quiet: r.draining.Load, paused: r.orders.view.QueuePaused,
		delivered: map[partition]int64{}, counted: map[partition]int64{}, beginnings: map[partition]int64{},
	}
}

// current returns a fresh reading, or an empty one in good time. A request to a
// frozen broker can outlast its context, though not the worker's client.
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
	// A failure keeps no job from running, and a scrape reports one that lasts.
	for _, group := range b.names.ShareGroups() {
		unstarted, _ := admin.ReadUnstarted(ctx, b.client, group)
		for _, p := range unstarted {
			b.beginnings[partition{Topic: group.Topic, Number: p.Partition}] = p.Unsettled
			b.countDeleted(group.Topic, p)
		}
	}
	b.read(ctx, nil)
}

// countDeletedBeforeStart covers the partitions in which the group has yet to finish a job.
func (b *backlog) countDeletedBeforeStart(topic string, progress []admin.Progress) {
	for _, p := range progress {
		at := partition{Topic: topic, Number: p.Partition}
		b.mu.Lock()
		if p.Started() {
			delete(b.beginnings, at)
		}
		first, unstarted := b.beginnings[at]
		b.mu.Unlock()
		if unstarted {
			p.Unsettled = first
			b.countDeleted(topic, p)
		}
	}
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
	if r.err != nil && last.err == nil && !b.quiet() {
		b.log.Warn("cannot read the backlog, so the metrics leave it out", "error", r.err)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.last = r
	return r
}

func (b *backlog) read(ctx context.Context, delivered map[partition]int64) reading {
	groups := b.names.ShareGroups()
	progress := make([][]admin.Progress, len(groups))
	retentionUsed := make([]float64, len(groups))
	var reads errgroup.Group
	for i, group := range groups {
		reads.Go(func() (err error) {
			if progress[i], err = b.readGroup(ctx, group); err == nil && b.paused() {
				retentionUsed[i], err = b.retentionUsed(ctx, group.Topic, progress[i])
			}
			return err
		})
	}
	if err := reads.Wait(); err != nil {
		return reading{at: time.Now(), err: err}
	}
	jobs, windows := map[string]int64{}, map[partition]float64{}
	crowded := false
	for i, group := range groups {
		for _, p := range progress[i] {
			at := partition{Topic: group.Topic, Number: p.Partition}
			jobs[at.Topic] += p.Backlog()
			windows[at] = min(float64(windowUsed(p, delivered[at]))/float64(b.window), 1)
			crowded = crowded || windowUsed(p, 0) >= int64(b.window/2)
		}
	}
	return reading{at: time.Now(), crowded: crowded, Backlog: &metrics.Backlog{
		Queued: jobs[b.names.Queue], Retries: jobs[b.names.Retry], WindowsUsed: windows, RetentionUsed: slices.Max(retentionUsed),
	}}
}

func (b *backlog) retentionUsed(ctx context.Context, topic string, progress []admin.Progress) (float64, error) {
	age, err := admin.OldestAge(ctx, b.client, topic, progress...)
	if err != nil {
		return 0, err
	}
	return admin.RetentionUsed(ctx, b.client, topic, age)
}

// readGroup reads a group's progress, and counts the jobs that it shows deleted.
func (b *backlog) readGroup(ctx context.Context, of topology.ShareGroup) ([]admin.Progress, error) {
	group, topic := of.Name, of.Topic
	first, err := b.reader.Read(ctx, b.client, group, topic)
	b.countDeletedBeforeStart(topic, first)
	if err != nil || !slices.ContainsFunc(first, func(p admin.Progress) bool { return p.Deleted() > 0 }) {
		return first, err
	}
	// A job that arrives between the log's end and the lag being read looks like a deleted one.
	second, err := b.reader.Read(ctx, b.client, group, topic)
	for i := range min(len(first), len(second)) {
		p := first[i]
		p.End = second[i].End
		b.countDeleted(topic, p)
	}
	return second, err
}

func (b *backlog) countDeleted(topic string, p admin.Progress) {
	at := partition{Topic: topic, Number: p.Partition}
	b.mu.Lock()
	defer b.mu.Unlock()
	if jobs := min(p.Deleted(), p.Start-b.counted[at]); jobs > 0 {
		b.counted[at] = p.Start
		b.metrics.JobsDeleted(jobs)
		b.log.Error("unfinished jobs are gone from their topic; enqueue them again from their origin, and raise retention.ms and retention.bytes",
			"topic", topic, "partition", p.Partition, "jobs", jobs, "before_offset", p.Start)
	}
}

// noteDelivered takes the batches of one fetch.
func (b *backlog) noteDelivered(batches []share.Batch) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for i := range batches {
		last := batches[i].Last().Position()
		at := partition{Topic: last.Topic, Number: last.Partition}
		b.delivered[at] = max(b.delivered[at], last.Offset+1)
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
