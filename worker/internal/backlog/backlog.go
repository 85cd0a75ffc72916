// Package backlog is what only the brokers know of a queue: how far its groups have come, where its logs end,
// and which jobs retention is about to remove.
package backlog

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

// Config is what a [Meter] needs.
type Config struct {
	Client  *kgo.Client
	Names   topology.Set
	Window  int
	Log     *slog.Logger
	Metrics *metrics.Metrics
	Quiet   func() bool // a failure is no news
	Paused  func() bool
}

// Meter reads how far a queue's groups have come. It asks the brokers when the metrics are scraped,
// so it costs an idle worker nothing.
type Meter struct {
	Config
	flight singleflight.Group
	reader admin.BacklogReader

	mu         sync.Mutex
	last       Reading
	delivered  map[partition]int64 // the offset after the newest that this worker got
	counted    map[partition]int64 // deleted jobs are counted up to this offset
	beginnings map[partition]int64 // where the group's jobs begin, while the broker has no start for it
}

// Reading is one look at the brokers.
type Reading struct {
	*metrics.Backlog      // nil after an error
	Crowded          bool // the group has come half a window past an unfinished job
	at               time.Time
	err              error
}

// NewMeter returns a meter that has read nothing.
func NewMeter(cfg Config) *Meter {
	return &Meter{Config: cfg, delivered: map[partition]int64{}, counted: map[partition]int64{}, beginnings: map[partition]int64{}}
}

// Current returns a fresh reading, or an empty one in good time. A request to a
// frozen broker can outlast its context, though not the worker's client.
func (b *Meter) Current() Reading {
	select {
	case result := <-b.flight.DoChan("", func() (any, error) { return b.refresh(), nil }):
		return result.Val.(Reading)
	case <-time.After(backlogTimeout):
		return Reading{}
	}
}

// LookForLosses must come before the first fetch, which makes the broker skip what
// retention has removed, and leaves no trace of it.
func (b *Meter) LookForLosses(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, lossTimeout)
	defer cancel()
	// A failure keeps no job from running, and a scrape reports one that lasts.
	for _, group := range b.Names.ShareGroups() {
		unstarted, _ := admin.ReadUnstarted(ctx, b.Client, group)
		for _, p := range unstarted {
			b.beginnings[partition{Topic: group.Topic, Number: p.Partition}] = p.Unsettled
			b.countDeleted(group.Topic, p)
		}
	}
	b.read(ctx, nil)
}

// countDeletedBeforeStart covers the partitions in which the group has yet to finish a job.
func (b *Meter) countDeletedBeforeStart(topic string, progress []admin.Progress) {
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

func (b *Meter) refresh() Reading {
	b.mu.Lock()
	last, delivered := b.last, maps.Clone(b.delivered) // taken first, so that no window seems fuller than it is
	b.mu.Unlock()
	if time.Since(last.at) < backlogReuse {
		return last
	}
	ctx, cancel := context.WithTimeout(context.Background(), backlogTimeout)
	defer cancel()
	r := b.read(ctx, delivered)
	if r.err != nil && last.err == nil && !b.Quiet() {
		b.Log.Warn("cannot read the backlog, so the metrics leave it out", "error", r.err)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.last = r
	return r
}

func (b *Meter) read(ctx context.Context, delivered map[partition]int64) Reading {
	groups := b.Names.ShareGroups()
	progress := make([][]admin.Progress, len(groups))
	retentionUsed := make([]float64, len(groups))
	var reads errgroup.Group
	for i, group := range groups {
		reads.Go(func() (err error) {
			if progress[i], err = b.readGroup(ctx, group); err == nil && b.Paused() {
				retentionUsed[i], err = b.retentionUsed(ctx, group.Topic, progress[i])
			}
			return err
		})
	}
	if err := reads.Wait(); err != nil {
		return Reading{at: time.Now(), err: err}
	}
	jobs, windows := map[string]int64{}, map[partition]float64{}
	crowded := false
	for i, group := range groups {
		for _, p := range progress[i] {
			at := partition{Topic: group.Topic, Number: p.Partition}
			jobs[at.Topic] += p.Backlog()
			windows[at] = min(float64(windowUsed(p, delivered[at]))/float64(b.Window), 1)
			crowded = crowded || windowUsed(p, 0) >= int64(b.Window/2)
		}
	}
	return Reading{at: time.Now(), Crowded: crowded, Backlog: &metrics.Backlog{
		Queued: jobs[b.Names.Queue], Retries: jobs[b.Names.Retry], WindowsUsed: windows, RetentionUsed: slices.Max(retentionUsed),
	}}
}

func (b *Meter) retentionUsed(ctx context.Context, topic string, progress []admin.Progress) (float64, error) {
	age, err := admin.OldestAge(ctx, b.Client, topic, progress...)
	if err != nil {
		return 0, err
	}
	return admin.RetentionUsed(ctx, b.Client, topic, age)
}

// readGroup reads a group's progress, and counts the jobs that it shows deleted.
func (b *Meter) readGroup(ctx context.Context, of topology.ShareGroup) ([]admin.Progress, error) {
	group, topic := of.Name, of.Topic
	first, err := b.reader.Read(ctx, b.Client, group, topic)
	b.countDeletedBeforeStart(topic, first)
	if err != nil || !slices.ContainsFunc(first, func(p admin.Progress) bool { return p.Deleted() > 0 }) {
		return first, err
	}
	// A job that arrives between the log's end and the lag being read looks like a deleted one.
	second, err := b.reader.Read(ctx, b.Client, group, topic)
	for i := range min(len(first), len(second)) {
		p := first[i]
		p.End = second[i].End
		b.countDeleted(topic, p)
	}
	return second, err
}

func (b *Meter) countDeleted(topic string, p admin.Progress) {
	at := partition{Topic: topic, Number: p.Partition}
	b.mu.Lock()
	defer b.mu.Unlock()
	if jobs := min(p.Deleted(), p.Start-b.counted[at]); jobs > 0 {
		b.counted[at] = p.Start
		b.Metrics.JobsDeleted(jobs)
		b.Log.Error("unfinished jobs are gone from their topic; enqueue them again from their origin, and raise retention.ms and retention.bytes",
			"topic", topic, "partition", p.Partition, "jobs", jobs, "before_offset", p.Start)
	}
}

// NoteDelivered takes the batches of one fetch.
func (b *Meter) NoteDelivered(batches []share.Batch) {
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
