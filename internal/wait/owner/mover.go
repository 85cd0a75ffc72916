package owner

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
	"github.com/shareq-go/shareq/internal/idle"
	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/partlog"
	"github.com/shareq-go/shareq/internal/produce"
	"github.com/shareq-go/shareq/internal/rule"
	"github.com/shareq-go/shareq/internal/tail"
	"github.com/shareq-go/shareq/internal/wait"
	"github.com/shareq-go/shareq/internal/wire"
)

const (
	// MaxAhead is about how many unfinished jobs of an ordered queue one partition of the gates takes while any of them could start.
	MaxAhead = 20_000

	moveBytes   = 128 << 10 // of one fetch as it is stored, and of the records whose writes are under way at once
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
	queue  kafkalog.Ends
	stream *tail.Stream

	next      map[int32]int64 // by the queue's partition: the offset to move
	stored    map[int32]int64 // the cursor that the log has, by its entries or by a record
	rewinds   map[int32]int64 // as in its cursor
	committed map[int32]int64 // next, at the last commit
	moved     bool            // since the last commit
	stall     stall
}

// moveQueue starts again from the log after any error, and after a change of the queue's topic.
func (p *partition) moveQueue(ctx context.Context) {
	cfg := &p.owner.cfg
	for ctx.Err() == nil && int(p.log.Number) < cfg.Spread {
		m := mover{partition: p, next: map[int32]int64{}, stored: map[int32]int64{}, rewinds: map[int32]int64{}, moved: true}
		if err := m.run(ctx); err != nil && ctx.Err() == nil {
			p.log.Report(fmt.Errorf("move the jobs of ordered queue %q to their gates: %w", cfg.OrderedQueue, err))
			idle.Sleep(ctx, partlog.RetryPause)
		}
	}
}

func (m *mover) run(ctx context.Context) error {
	if err := m.open(ctx); err != nil {
		return err
	}
	defer m.stream.Close()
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
	return wire.SourceOf(m.queue.Topic, m.queue.TopicID, partition)
}

// open finds where to go on. The group's offsets count only before the first move, for which a
// worker's start has set them. After it, a partition without a cursor is a new one.
func (m *mover) open(ctx context.Context) (err error) {
	cfg := &m.owner.cfg
	var cursors map[int64]wait.Cursor
	if err := m.log.AtEnd(ctx, func() { m.locked(func(own *wait.Machine) { cursors = own.Cursors() }) }); err != nil {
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
	for number := m.log.Number; int(number) < len(m.queue.Offsets); number += int32(cfg.Spread) {
		cursor := cursors[m.source(number)]
		m.next[number], m.rewinds[number] = cmp.Or(cursor.Next, seeds[number]), cursor.Rewinds
		if err := m.storeCursor(number); err != nil {
			return err
		}
	}
	m.committed = maps.Clone(m.next)
	m.stream, err = tail.NewStream(cfg.Kafka, m.queue.Topic, m.queue.TopicID, m.next, moveBytes)
	return err
}

// moveUntil returns at a time, or after a move that is the first since a commit.
func (m *mover) moveUntil(ctx context.Context, until time.Time) error {
	ctx, cancel := context.WithDeadline(ctx, until)
	defer cancel()
	wasIdle := !m.moved
	for (!wasIdle || !m.moved) && m.awaitRoom(ctx) {
		batches, err := m.stream.Next(ctx)
		switch {
		case ctx.Err() != nil && batches == nil:
		case errors.Is(err, kafkalog.ErrRecreated):
			return err
		case err != nil: // the other partitions go on
			m.log.Report(err)
			idle.Sleep(ctx, commitPause)
		default:
			if err := m.moveBatches(batches); err != nil {
				return err
			}
		}
	}
	return nil
}

// moveBatches moves one partition's part of a fetch, for as long as the gates have room.
func (m *mover) moveBatches(batches *kafkalog.Batches) error {
	partition := batches.Partition()
	from, expected := batches.Offset(), m.next[partition]
	m.next[partition], m.moved = from, true
	if from < expected { // the queue's log has lost its end, and uses the offsets again
		m.rewinds[partition]++
		if err := m.storeCursor(partition); err != nil {
			return err
		}
	}
	for batches.More() {
		if done, err := m.moveSome(batches); err != nil || done || !m.hasRoom() {
			return err
		}
	}
	return nil
}

// moveSome decodes about moveBytes, and moves them. It reports whether the rest of the fetch must be left.
func (m *mover) moveSome(batches *kafkalog.Batches) (done bool, err error) {
	// Compression can make a batch a thousand times larger, so an owner has only one of those in memory.
	if err := m.owner.decoding.Acquire(m.log.Writes, 1); err != nil {
		return true, err
	}
	release := sync.OnceFunc(func() { m.owner.decoding.Release(1) })
	defer release()
	records, bytes, decodeErr := decodeSome(batches)
	if bytes <= 2*moveBytes {
		release()
	}

	partition := batches.Partition()
	var last *kgo.Record
	defer func() { m.stream.Advance(partition, m.next[partition], last) }()
	for chunk := range slices.Chunk(records, moveRecords) {
		if last != nil && !m.hasRoom() {
			return true, nil
		}
		if err := m.move(chunk); err != nil {
			return true, err
		}
		last = chunk[len(chunk)-1]
	}
	m.next[partition] = batches.Offset() // past markers and aborted records, or those would stay in the backlog
	if tooLarge, ok := errors.AsType[*kgo.ErrDecompressTooLarge](decodeErr); ok {
		return true, m.rejectBatch(tooLarge)
	}
	return false, decodeErr
}

// decodeSome returns the records that it has decoded before an error too.
func decodeSome(batches *kafkalog.Batches) (records []*kgo.Record, bytes int, err error) {
	for err == nil && batches.More() && bytes < moveBytes && len(records) < moveRecords {
		var batch []*kgo.Record
		batch, err = batches.DecodeCommitted()
		for _, record := range batch {
			bytes += wire.Size(record.Key, record.Value, record.Headers)
		}
		records = append(records, batch...)
	}
	return records, bytes, err
}

// hasRoom reports whether more jobs may be moved. A pause begins with the next fetch.
func (m *mover) hasRoom() (hasRoom bool) {
	m.locked(func(own *wait.Machine) {
		jobs, noneCanStart := own.OrderedJobs()
		hasRoom = own.WantsOrderedJobs(MaxAhead) || (noneCanStart && len(m.owner.cfg.Stepped) > 0 && m.stall.makesRoom(jobs, time.Now()))
	})
	return hasRoom || m.hasExpiring()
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
	if m.hasRoom() {
		return !m.owner.log.AwaitResume(ctx)
	}
	select {
	case <-m.changed:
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
		job := &jobs[i]
		job.Job, _ = wire.Kinds(nil).ParseJob(raw, m.queue.TopicID) // the worker that gets it finds the error again
		job.Birth = wire.BirthAt(raw, m.queue.TopicID)
		if err := wire.CheckLimits(raw.Key, raw.Value, raw.Headers); err != nil {
			results[i] = fmt.Errorf("%w: %w", kerr.MessageTooLarge, err)
		}
	}
	if err := m.passSignals(jobs, results); err != nil {
		return err
	}
	for i, raw := range records {
		m.next[raw.Partition] = raw.Offset + 1
		job := &jobs[i]
		if results[i] != nil || job.IsSignal() {
			continue
		}
		entry := wait.Entry{
			Rule: rule.Order(), Key: wait.OrderKey(job), Job: job, At: time.Now(),
			QueuePartition: raw.Partition, After: new(m.stored[raw.Partition]),
		}
		write, _ := entry.Encode(m.owner.cfg.Spread) // an entry always encodes
		write.Done = func(err error) {
			results[i] = err
			writes.Done()
		}
		writes.Add(1)
		m.owner.log.Log().Start(m.log.Writes, write)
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

// passSignals sends them to the workers, since a signal waits for no turn. They go
// before any entry, which would take the cursor past them. It sets the results of those that are too large.
func (m *mover) passSignals(jobs []wire.Copy, results []error) (failure error) {
	var writes sync.WaitGroup
	for i := range jobs {
		if results[i] == nil && jobs[i].IsSignal() {
			writes.Go(func() { results[i] = m.log.Produce(jobs[i].Record("")) })
		}
	}
	writes.Wait()
	for _, err := range results {
		if !produce.TooLarge(err) {
			failure = cmp.Or(failure, err)
		}
	}
	return failure
}

// rejectBatch passes over a batch that is too large to be read, whose jobs become dead letters.
func (m *mover) rejectBatch(batch *kgo.ErrDecompressTooLarge) error {
	for offset := max(batch.Offset, m.next[batch.Partition]); offset < batch.NextOffset; offset++ {
		unread := &kgo.Record{Topic: batch.Topic, Partition: batch.Partition, Offset: offset, Timestamp: time.Now()}
		job := wire.Copy{Birth: wire.BirthAt(unread, m.queue.TopicID)}
		job.Job, _ = wire.Kinds(nil).ParseJob(unread, m.queue.TopicID)
		if err := m.reject(&job, batch); err != nil {
			return err
		}
	}
	m.next[batch.Partition] = batch.NextOffset
	return nil
}

// reject has a worker write a dead letter that points to the job's record.
func (m *mover) reject(job *wire.Copy, why error) error {
	bare := job.Bare(string(shareq.ReasonMalformed), "the job does not fit in the worker's own topics: "+why.Error())
	return m.log.Produce(bare.Record(""))
}

// storeCursor writes where the mover stands, since compaction removes the entries that show it.
func (m *mover) storeCursor(partition int32) error {
	m.stored[partition] = m.next[partition]
	cursor := wait.Cursor{Source: m.source(partition), Next: m.next[partition], Rewinds: m.rewinds[partition]}.Record()
	return m.log.Store(m.log.Number, cursor.Key, cursor.Value)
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
