package backlog

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/time/rate"

	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/idle"
	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/topology"
)

// A topic is looked at four times within the margin that its jobs have, and at least once a minute.
const minRetentionPoll, maxRetentionPoll = 250 * time.Millisecond, time.Minute

// RetentionWatch finds the unfinished jobs of one topic that retention will soon remove, because the
// queue is paused or behind. They are then fetched without a slot, and passed on to a new record.
type RetentionWatch struct {
	Client *kgo.Client
	Group  topology.ShareGroup
	Log    *slog.Logger

	// Fetch takes the offset before which such jobs lie in each partition.
	Fetch func(before map[int32]int64)

	expiring   atomic.Bool
	partitions atomic.Int64
}

// Partitions returns how many the topic had at the last look, or 0.
func (w *RetentionWatch) Partitions() int { return int(w.partitions.Load()) }

// HasExpiring reports whether any jobs are to be fetched although they cannot start.
func (w *RetentionWatch) HasExpiring() bool { return w.expiring.Load() }

// Run watches until ctx ends.
func (w *RetentionWatch) Run(ctx context.Context) {
	copying, failing := rate.Sometimes{Interval: time.Hour}, rate.Sometimes{Interval: time.Minute}
	for pause := time.Duration(0); idle.Sleep(ctx, pause); {
		retention, before, err := w.look(ctx)
		if err != nil {
			if ctx.Err() == nil {
				failing.Do(func() { w.Log.Warn("cannot tell whether retention is about to remove jobs", "error", err) })
			}
			pause = min(max(2*pause, time.Second), maxRetentionPoll)
			continue
		}
		if len(before) > 0 {
			copying.Do(func() {
				w.Log.Warn("jobs have waited for most of their topic's retention, and are copied on", "retention", retention)
			})
		}
		w.expiring.Store(len(before) > 0)
		w.Fetch(before)
		pause = idle.Pause(maxRetentionPoll)
		if retention > 0 {
			pause = min(max(admin.ExpiryMargin(retention)/4, minRetentionPoll), pause)
		}
	}
}

// look reads the retention each time, since an operator may shorten it.
func (w *RetentionWatch) look(ctx context.Context) (retention time.Duration, before map[int32]int64, err error) {
	ctx, cancel := context.WithTimeout(ctx, lossTimeout)
	defer cancel()
	if _, partitions, err := kafkalog.Describe(ctx, w.Client, w.Group.Topic); err == nil {
		w.partitions.Store(int64(partitions))
	}
	settings, err := admin.TopicSettings(ctx, w.Client, w.Group.Topic)
	retention = settings.Retention()
	if admin.Denied(err) {
		retention, err = admin.AssumedRetention, nil
	}
	if err != nil || retention == 0 {
		return 0, nil, err
	}
	before, err = admin.ReadExpiring(ctx, w.Client, w.Group, retention)
	return retention, before, err
}
