package gate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/partlog"
	"github.com/shareq-go/shareq/internal/produce"
	"github.com/shareq-go/shareq/internal/rule"
	"github.com/shareq-go/shareq/internal/wire"
)

const (
	// MaxAhead is about how many unfinished jobs of an ordered queue one partition of the gates takes.
	MaxAhead = 20_000

	moveBytes   = 128 << 10 // of one fetch, as stored
	moveRecords = 500       // whose writes are under way at once

	// The group's offsets, which others read the backlog from, are written commitPause after
	// a move, and once in queuePoll so that they do not expire.
	commitPause = 100 * time.Millisecond
	queuePoll   = 15 * time.Second

	expiringPoll = time.Second // between the looks of a mover that waits
)

// mover reads some partitions of an ordered queue, and writes their records to the gates in
// that order. Where it stands is in the gates' own log, so a change of owner repeats no job.
type mover struct {
	*partition
	queue      kafkalog.Ends
	partitions int // of the gates
	client     *kgo.Client

	next      map[int32]int64 // by the queue's partition: the offset to move
	stored    map[int32]int64 // the cursor that the log has, by its entries or by a record
	committed map[int32]int64 // next, at the last commit
	moved     bool            // since the last commit
}

// moveQueue starts again from the log after any error, and after a change of the queue's topic.
func (p *partition) moveQueue(ctx context.Context) {
	for ctx.Err() == nil {
		m := mover{partition: p, next: map[int32]int64{}, stored: map[int32]int64{}, moved: true}
		if err := m.run(ctx); err != nil && ctx.Err() == nil {
			p.log.Report(fmt.Errorf("move the jobs of ordered queue %q to their gates: %w", p.owner.cfg.OrderedQueue, err))
			partlog.Sleep(ctx, partlog.RetryPause)
		}
	}
}

func (m *mover) run(ctx context.Context) error {
	if err := m.open(ctx); err != nil {
		return err
	}
	defer m.client.Close()
	for checkAt := time.Now().Add(queuePoll); ; {
		until := checkAt
		if m.moved {
			until = time.Now().Add(commitPause)
		}
		if err := m.moveUntil(ctx, until); err != nil {
			return err
		}
		if err := m.commit(); err != nil || ctx.Err() != nil {
			return err
		}
		if time.Now().Before(checkAt) {
			continue
		}
		checkAt = time.Now().Add(queuePoll)
		now, err := kafkalog.ReadEnds(ctx, m.owner.cfg.Control, m.queue.Topic)
		if err != nil || now.TopicID != m.queue.TopicID || len(now.Offsets) > len(m.queue.Offsets) {
			return err
		}
	}
}

func (m *mover) source(partition int32) int64 {
	return sourceOf(m.queue.Topic, m.queue.TopicID, partition)
}

// open finds where to go on. The group's offsets count only before the first move, for which a
// worker's start has set them. After it, a partition without a cursor is a new one.
func (m *mover) open(ctx context.Context) (err error) {
	cfg := &m.owner.cfg
	var cursors map[int64]int64
	if err := m.log.AtEnd(ctx, func() { m.locked(func(own *machine) { cursors = maps.Clone(own.cursors) }) }); err != nil {
		return err
	}
	if m.queue, err = kafkalog.ReadEnds(ctx, cfg.Control, cfg.OrderedQueue); err != nil {
		return err
	}
	var seeds map[int32]int64
	if len(cursors) == 0 {
		if seeds, err = kafkalog.Committed(ctx, cfg.Control, cfg.Group, cfg.OrderedQueue); err != nil {
			return err
		}
	}
	m.partitions, _ = m.owner.log.Partitions()
	starts := map[int32]kgo.Offset{}
	for number := m.log.Number; int(number) < len(m.queue.Offsets); number += int32(m.partitions) {
		m.next[number] = cmp.Or(cursors[m.source(number)], seeds[number])
		starts[number] = kgo.NewOffset().At(m.next[number])
		if err := m.storeCursor(number); err != nil {
			return err
		}
	}
	m.committed = maps.Clone(m.next)
	m.client, err = kgo.NewClient(slices.Concat(cfg.Kafka, []kgo.Opt{
		kgo.WithContext(ctx), kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{cfg.OrderedQueue: starts}),
		kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.KeepControlRecords(), // or a transaction's marker would stay in the backlog
		kgo.FetchMaxBytes(moveBytes), kgo.FetchMaxPartitionBytes(moveBytes), kgo.DisableFetchSessions(),
		kgo.MetadataMinAge(250 * time.Millisecond),
	})...)
	return err
}

// moveUntil returns at a time, or after a move that is the first since a commit.
func (m *mover) moveUntil(ctx context.Context, until time.Time) error {
	ctx, cancel := context.WithDeadline(ctx, until)
	defer cancel()
	wasIdle := !m.moved
	for (!wasIdle || !m.moved) && m.awaitRoom(ctx) {
		fetches := m.client.PollRecords(ctx, moveRecords)
		if err := m.move(fetches.Records()); err != nil {
			return err
		}
		for _, failure := range fetches.Errors() {
			if err := m.handle(failure); err != nil {
				return err
			}
		}
	}
	return nil
}

// awaitRoom waits while the queue is paused or the gates are full, and reports false if ctx ends first.
func (m *mover) awaitRoom(ctx context.Context) bool {
	for ctx.Err() == nil {
		if m.hasExpiring() || m.awaitRoomBriefly(ctx) {
			return true
		}
	}
	return false
}

func (m *mover) awaitRoomBriefly(ctx context.Context) (hasRoom bool) {
	ctx, cancel := context.WithTimeout(ctx, expiringPoll)
	defer cancel()
	var ahead int
	m.locked(func(own *machine) { ahead = own.ordered })
	if ahead < MaxAhead {
		return !m.owner.log.AwaitResume(ctx)
	}
	select {
	case <-m.applied:
	case <-ctx.Done():
	}
	return false
}

// SetExpiring has the records of an ordered queue that lie before an offset of each partition moved
// to their gates, however full those are and also during a pause, since retention will soon remove them.
func (o *Owner) SetExpiring(before map[int32]int64) { o.expiring.Store(&before) }

func (m *mover) hasExpiring() bool {
	if before := m.owner.expiring.Load(); before != nil {
		for partition, next := range m.next {
			if next < (*before)[partition] {
				return true
			}
		}
	}
	return false
}

// move returns once every record has its entry, or is on its way to a dead letter.
func (m *mover) move(records []*kgo.Record) error {
	var writes sync.WaitGroup
	results, jobs := make([]error, len(records)), make([]wire.Copy, len(records))
	for i, raw := range records {
		if raw.Offset < m.next[raw.Partition] { // the queue's log has lost its end, and uses the offsets again
			m.next[raw.Partition] = raw.Offset
			if err := m.storeCursor(raw.Partition); err != nil {
				return err
			}
		}
		m.next[raw.Partition], m.moved = raw.Offset+1, true
		if raw.Attrs.IsControl() {
			continue
		}
		job := &jobs[i]
		job.Job, _ = wire.Kinds(nil).ParseJob(raw, m.queue.TopicID) // the worker that gets it finds the error again
		job.Birth = wire.BirthAt(raw, m.queue.TopicID)
		if err := wire.CheckLimits(raw.Key, raw.Value, raw.Headers); err != nil {
			results[i] = fmt.Errorf("%w: %w", kerr.MessageTooLarge, err)
			continue
		}
		writes.Add(1)
		m.owner.log.Log().Start(m.log.Writes, Entry{rule.Order(), OrderKey(job), job}.write(m.partitions, time.Now(), m.stored[raw.Partition], func(err error) {
			results[i] = err
			writes.Done()
		}))
		m.stored[raw.Partition] = raw.Offset + 1
	}
	writes.Wait()
	for i, err := range results {
		if produce.TooLarge(err) {
			err = m.reject(&jobs[i], err)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// handle passes over a batch that is too large to be read, whose jobs become dead letters.
func (m *mover) handle(failure kgo.FetchError) error {
	batch, tooLarge := errors.AsType[*kgo.ErrDecompressTooLarge](failure.Err)
	_, truncated := errors.AsType[*kgo.ErrDataLoss](failure.Err) // kgo goes on from where the logs part
	switch {
	case truncated, errors.Is(failure.Err, context.DeadlineExceeded), errors.Is(failure.Err, context.Canceled):
		return nil
	case !tooLarge:
		return failure.Err
	}
	for offset := max(batch.Offset, m.next[batch.Partition]); offset < batch.NextOffset; offset++ {
		unread := &kgo.Record{Topic: batch.Topic, Partition: batch.Partition, Offset: offset, Timestamp: time.Now()}
		job := wire.Copy{Birth: wire.BirthAt(unread, m.queue.TopicID)}
		job.Job, _ = wire.Kinds(nil).ParseJob(unread, m.queue.TopicID)
		if err := m.reject(&job, batch); err != nil {
			return err
		}
	}
	m.next[batch.Partition], m.moved = batch.NextOffset, true
	m.client.SetOffsets(map[string]map[int32]kgo.EpochOffset{batch.Topic: {batch.Partition: {Epoch: batch.Epoch, Offset: batch.NextOffset}}})
	return nil
}

// reject has a worker write a dead letter that points to the job's record.
func (m *mover) reject(job *wire.Copy, why error) error {
	job.Key, job.Value = []byte(job.ID), nil
	job.Headers = []kgo.RecordHeader{{Key: wire.HeaderKind, Value: []byte(job.Kind)}, {Key: wire.HeaderID, Value: job.Key}}
	if job.Batch.IsMember() { // or its batch would wait for ever
		job.Headers = append(job.Headers, job.Batch.MemberHeaders()...)
	}
	job.AtSource, job.Verdict, job.Error = true, string(shareq.ReasonMalformed), "the job does not fit in the worker's own topics: "+why.Error()
	result := make(chan error, 1)
	m.log.Produce(job.Record(""), func(err error) { result <- err })
	return <-result
}

// storeCursor writes where the mover stands, since compaction removes the entries that show it.
func (m *mover) storeCursor(partition int32) error {
	source, result := m.source(partition), make(chan error, 1)
	m.log.Store(m.log.Number, cursorKey(source), cursorValue(source, m.next[partition]), func(err error) { result <- err })
	m.stored[partition] = m.next[partition]
	return <-result
}

func (m *mover) commit() error {
	for partition, next := range m.next {
		if next != m.committed[partition] {
			if err := m.storeCursor(partition); err != nil {
				return err
			}
		}
	}
	m.committed = maps.Clone(m.next)
	ctx, cancel := context.WithTimeout(m.log.Writes, partlog.RetryPause)
	defer cancel()
	err := m.owner.log.Commit(ctx, m.queue.Topic, m.next)
	m.moved = err != nil // most likely the group is rebalancing, and no job depends on it
	if errors.Is(err, kerr.GroupAuthorizationFailed) || errors.Is(err, kerr.TopicAuthorizationFailed) {
		return err
	}
	return nil
}
