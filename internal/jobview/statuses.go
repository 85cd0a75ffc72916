package jobview

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/control"
	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/observe"
	"github.com/shareq-go/shareq/internal/partlog"
	"github.com/shareq-go/shareq/internal/produce"
	"github.com/shareq-go/shareq/internal/status"
	"github.com/shareq-go/shareq/internal/tail"
	"github.com/shareq-go/shareq/internal/wire"
)

// StatusLog is the status topic. Each partition is followed from its first use until the queue is closed.
type StatusLog struct {
	queue *observe.Queue

	mu    sync.Mutex
	tails map[int32]*statusTail
}

type statusTail struct {
	*tail.Tail
	partition int32
	index     status.Index
}

// spread returns over how many partitions the ids are spread, or 0 if there is no topic.
func (l *StatusLog) spread(ctx context.Context, orders *control.View, needed kmsg.ACLOperation) (int, error) {
	q := l.queue
	if q.Config.DisableTimers {
		return 0, nil
	}
	partitions, err := admin.CheckTopic(ctx, q.Client, q.Names.Status, needed)
	if admin.Missing(err) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	topicID, err := kafkalog.TopicID(ctx, q.Client, wire.Position{Topic: q.Names.Status})
	return cmp.Or(orders.Spread(topicID), partitions), err
}

// read returns a partition's tail, once that has every status which was confirmed before the call.
func (l *StatusLog) read(ctx context.Context, partition int32) (*statusTail, error) {
	l.mu.Lock()
	t := l.tails[partition]
	if t == nil {
		t = &statusTail{partition: partition}
		t.Tail = l.queue.Follower.Follow(l.queue.Names.Status, partition, &t.index)
		l.tails[partition] = t
	}
	l.mu.Unlock()
	return t, admin.RideOut(ctx, func() error { return t.Sync(ctx, l.queue.Client) })
}

// find adds the status that counts for each id.
func (l *StatusLog) find(ctx context.Context, orders *control.View, found map[string]*evidence, maxValueBytes int) error {
	spread, err := l.spread(ctx, orders, kmsg.ACLOperationRead)
	if err != nil || spread == 0 {
		return err
	}
	ids := map[int32][]string{}
	for id := range found {
		partition := partlog.PartitionOf([]byte(id), spread)
		ids[partition] = append(ids[partition], id)
	}
	var reads errgroup.Group
	for partition, ids := range ids {
		reads.Go(func() error { return l.findIn(ctx, partition, ids, found, maxValueBytes) })
	}
	return reads.Wait()
}

func (l *StatusLog) findIn(ctx context.Context, partition int32, ids []string, found map[string]*evidence, maxValueBytes int) error {
	t, err := l.read(ctx, partition)
	if err != nil {
		return err
	}
	idAt := map[int64]string{}
	for _, id := range ids {
		e := found[id]
		covered := map[wire.Birth]bool{} // as of now, since the index moves on
		for _, job := range e.live {
			covered[job.Birth] = t.index.Covers(id, job.Birth)
		}
		e.covers = func(birth wire.Birth) bool { return covered[birth] }
		if offset, _, ok := t.index.Find(id, time.Now()); ok {
			idAt[offset] = id
		} else {
			e.expiredAt = t.index.ExpiredAt(id)
		}
	}
	for raw, err := range kafkalog.Pick(ctx, l.queue.Client, l.queue.Names.Status, partition, slices.Sorted(maps.Keys(idAt))) {
		if err != nil {
			return err
		}
		job, err := ofStatus(raw)
		if err != nil {
			return err
		}
		if job.ID == idAt[raw.Offset] { // the index has only hashes
			found[job.ID].status = job.Detach(maxValueBytes)
		}
	}
	return nil
}

// ends lists the jobs that have ended, the latest first. Those that are dead or replayed are listed by their letters.
func (s *search) ends(ctx context.Context) Indexed {
	topic := s.queue.Names.Status
	return Indexed{
		Candidates: func(visit func(Key)) error {
			spread, err := s.Statuses.spread(ctx, s.orders, kmsg.ACLOperationRead)
			for partition := range int32(spread) {
				t, readErr := s.Statuses.read(ctx, partition)
				if err = cmp.Or(err, readErr); err != nil {
					break
				}
				t.index.EachEnd(time.Now(), func(state status.State, offset int64, written time.Time) {
					if s.filter.States.Allows(state) && state != status.Dead && state != status.Replayed {
						visit(Key{Micros: -written.UnixMicro(), Name: topic, Partition: partition, Offset: offset})
					}
				})
			}
			return err
		},
		Parse: func(raw *kgo.Record, _ Key) (*Job, error) {
			if job, err := ofStatus(raw); err == nil {
				return s.sift(job), nil
			}
			return nil, nil
		},
	}
}

// StatusWriter writes the statuses that follow a replay or a purge.
type StatusWriter struct {
	log    *partlog.Writer // nil if there is no topic
	spread int
}

// OpenWriter checks the ACL, and returns a writer that must be closed.
func (l *StatusLog) OpenWriter(ctx context.Context) (*StatusWriter, error) {
	orders, err := l.queue.Orders.ReadIfAny(ctx)
	if err != nil {
		return nil, err
	}
	w := new(StatusWriter)
	if w.spread, err = l.spread(ctx, orders, kmsg.ACLOperationWrite); err != nil || w.spread == 0 {
		return w, err
	}
	w.log, err = partlog.NewWriter(l.queue.Connection, l.queue.Names.Status)
	return w, err
}

// Write returns when all replicas have the statuses. One that is too large is left out, as a worker would leave it.
func (w *StatusWriter) Write(ctx context.Context, statuses []status.Record) (err error) {
	if w.log == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, observe.WriteTimeout)
	defer cancel()
	results := make(chan error, len(statuses))
	for i := range statuses {
		write, _ := statuses[i].Encode(w.spread) // a status always encodes
		write.Done = func(err error) { results <- err }
		w.log.Start(ctx, write)
	}
	for range statuses {
		if result := <-results; !produce.TooLarge(result) {
			err = cmp.Or(err, result)
		}
	}
	return err
}

// Close releases the writer's connections.
func (w *StatusWriter) Close() {
	if w.log != nil {
		w.log.Close()
	}
}
