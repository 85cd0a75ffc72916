package runner

import (
	"context"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/time/rate"

	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/idle"
	"github.com/shareq-go/shareq/internal/topology"
)

// A topic is looked at four times within the margin that its jobs have, and at least once a minute.
const minRetentionPoll, maxRetentionPoll = 250 * time.Millisecond, time.Minute

// retentionWatch finds the unfinished jobs of one topic that retention will soon remove, because the
// queue is paused or behind. They are then fetched without a slot, and passed on to a new record.
type retentionWatch struct {
	client *kgo.Client
	group  topology.ShareGroup
	log    *slog.Logger

	// fetch takes the offset before which such jobs lie in each partition.
	fetch func(before map[int32]int64)

	expiring atomic.Bool
}

func (r *Runner) newRetentionWatches() (watches []*retentionWatch) {
	joined := r.cfg.Names.JoinedGroups()
	for _, group := range r.cfg.Names.ShareGroups() {
		w := &retentionWatch{client: r.control, group: group, log: r.cfg.Log.With("topic", group.Topic), fetch: r.gateOwner.SetExpiring}
		if i := slices.Index(joined, group); i >= 0 {
			w.fetch = func(before map[int32]int64) {
				r.consumers[i].SetExpiring(before)
				r.nudge.send() // a full worker must take partitions again
			}
		}
		watches = append(watches, w)
	}
	return watches
}

// hasExpiring reports whether any jobs are to be fetched although they cannot start.
func (r *Runner) hasExpiring() bool {
	return slices.ContainsFunc(r.retention, func(w *retentionWatch) bool { return w.expiring.Load() })
}

func (w *retentionWatch) run(ctx context.Context) {
	copying, failing := rate.Sometimes{Interval: time.Hour}, rate.Sometimes{Interval: logInterval}
	for pause := time.Duration(0); sleep(ctx, pause); {
		retention, before, err := w.look(ctx)
		if err != nil {
			if ctx.Err() == nil {
				failing.Do(func() { w.log.Warn("cannot tell whether retention is about to remove jobs", "error", err) })
			}
			pause = min(max(2*pause, time.Second), maxRetentionPoll)
			continue
		}
		if len(before) > 0 {
			copying.Do(func() {
				w.log.Warn("jobs have waited for most of their topic's retention, and are copied on", "retention", retention)
			})
		}
		w.expiring.Store(len(before) > 0)
		w.fetch(before)
		pause = idle.Pause(maxRetentionPoll)
		if retention > 0 {
			pause = min(max(admin.ExpiryMargin(retention)/4, minRetentionPoll), pause)
		}
	}
}

// look reads the retention each time, since an operator may shorten it.
func (w *retentionWatch) look(ctx context.Context) (retention time.Duration, before map[int32]int64, err error) {
	ctx, cancel := context.WithTimeout(ctx, lossTimeout)
	defer cancel()
	settings, err := admin.TopicSettings(ctx, w.client, w.group.Topic)
	retention = settings.Retention()
	if admin.Denied(err) {
		retention, err = admin.AssumedRetention, nil
	}
	if err != nil || retention == 0 {
		return 0, nil, err
	}
	before, err = admin.ReadExpiring(ctx, w.client, w.group, retention)
	return retention, before, err
}
