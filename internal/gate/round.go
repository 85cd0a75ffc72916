package gate

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/partlog"
	"github.com/shareq-go/shareq/internal/wire"
)

const (
	sendOverhead = 512 // what a job that is being sent costs beside its bytes
	readBytes    = 256 << 10

	// One fetch is for entries that are at most nearOffsets apart, and aheadBytes after the last.
	nearOffsets = 128
	aheadBytes  = 8 << 10
)

// round carries out the steps of one decision. It gives up only if the machine is of no more
// use: its partition is being given up, or read again.
type round struct {
	*partition
	decider *machine
}

func (p *partition) runRound(ctx context.Context) {
	r := round{partition: p}
	var steps, unread, checks []step
	_ = p.log.NearEnd(ctx, func() { // or else there are no steps
		p.locked(func(m *machine) { r.decider, steps = m, m.decide(time.Now().UnixMicro()) })
	})
	for _, s := range steps {
		switch s.action {
		case deleteEntry:
			r.deleteKey(ctx, recordKey(entryPrefix, s.key))
		case deleteMark:
			r.deleteKey(ctx, recordKey(markPrefix, s.key))
		case deleteMember:
			r.deleteKey(ctx, recordKey(memberPrefix, s.key))
		case check:
			checks = append(checks, s)
		default:
			if p.owner.sendRoom.Acquire(ctx, p.owner.cost(s)) != nil {
				return
			}
			if value := p.owner.cache.take(s.key); value != nil {
				r.send(ctx, s, value)
			} else {
				p.owner.sendRoom.Release(p.owner.cost(s))
				unread = append(unread, s)
			}
		}
	}
	r.readEach(ctx, unread, func(s step, value []byte) { r.send(ctx, s, value) })
	r.check(ctx, checks)
}

// cost returns what a step's job takes of sendRoom. Two that are over maxCost never fit together.
func (o *Owner) cost(s step) int64 { return min(int64(s.blocks)*blockBytes+sendOverhead, o.maxCost) }

func (r round) deleteKey(ctx context.Context, key []byte) {
	if r.reserveWrite(ctx) {
		r.store(key, nil)
	}
}

// retry reports whether an attempt succeeded before the round was given up.
func (r round) retry(ctx context.Context, attempt func() error) bool {
	for {
		err := attempt()
		if err == nil || ctx.Err() != nil {
			return err == nil
		}
		r.log.Report(err)
		current := false
		r.locked(func(m *machine) { current = m == r.decider })
		if !current || !partlog.Sleep(ctx, partlog.RetryPause) {
			return false
		}
	}
}

// send writes an entry's job to the retry topic, in the background. It takes over the step's cost.
func (r round) send(ctx context.Context, s step, value []byte) {
	record, dismissed := s.record(r.log.Number, value)
	if dismissed && !r.reserveWrite(ctx) {
		r.owner.sendRoom.Release(r.owner.cost(s))
		return
	}
	r.sends.Add(1)
	r.produce(ctx, record, func(err error) {
		defer r.sends.Done()
		r.owner.sendRoom.Release(r.owner.cost(s))
		switch {
		case dismissed && err == nil:
			r.store(recordKey(entryPrefix, s.key), s.endValue(time.Now()))
			if s.action == complete {
				r.owner.cfg.OnBatchDone()
			}
		case dismissed:
			r.finishWrite()
		case err == nil:
			r.locked(func(m *machine) { m.noteSent(s.key, time.Now().UnixMicro()) })
			partlog.Signal(r.sent)
		}
	})
}

// record returns what a step writes to the retry topic, and whether that has no permit.
func (s step) record(partition int32, value []byte) (_ *kgo.Record, dismissed bool) {
	record, err := decodeJob(value)
	switch {
	case err != nil || (s.action == dismiss && s.verdict == ""):
		key := recordKey(entryPrefix, s.key)
		letter := wire.Copy{
			Job:     wire.Job{Key: key, Value: value, Headers: []kgo.RecordHeader{{Key: wire.HeaderID, Value: key}}},
			Verdict: string(shareq.ReasonMalformed), Error: "unreadable entry of a gate",
		}
		return letter.Record(""), true
	case s.action == complete:
		job, _ := wire.ParseCopy(record) // the worker that wrote it could read it
		job.Headers, job.ReadyAt = append(job.Headers, s.done.CountsHeader()), time.UnixMicro(s.done.at).Truncate(time.Millisecond)
		return job.Record(""), true
	case s.action == dismiss:
		record.Headers = append(record.Headers, wire.VerdictHeader(s.verdict))
		return record, true
	}
	permit := wire.Permit{Rule: s.rule.ID, Period: s.rule.Period, Partition: partition, Key: s.key}
	record.Headers = append(record.Headers, permit.Header())
	return record, false
}

// produce writes to the retry topic until that succeeds or ctx ends.
func (p *partition) produce(ctx context.Context, record *kgo.Record, done func(error)) {
	p.log.Produce(record, func(err error) {
		if err == nil || ctx.Err() != nil {
			done(err)
			return
		}
		p.log.Report(err)
		partlog.AfterPause(ctx, func() { p.produce(ctx, record, done) })
	})
}

// check answers whether holders are cancelled. A cancellation that returned before a waiter
// was enqueued must count, however late the worker would have heard of it.
func (r round) check(ctx context.Context, checks []step) {
	if len(checks) == 0 || !r.retry(ctx, func() error { return r.owner.cfg.SyncOrders(ctx) }) {
		return
	}
	cancelled := map[wire.EntryKey]bool{}
	if r.owner.cfg.Orders.Cancels() {
		whole := r.readEach(ctx, checks, func(s step, value []byte) {
			cancelled[s.key] = r.owner.isCancelled(value)
			r.owner.sendRoom.Release(r.owner.cost(s))
		})
		if !whole {
			return
		}
	}
	r.locked(func(*machine) {
		for _, s := range checks {
			r.decider.noteChecked(s, cancelled[s.key])
		}
	})
}

// readEach gives use the value of each step's entry, and its cost. It leaves out those that
// compaction has removed, whose end or tombstone is further on in the log.
func (r round) readEach(ctx context.Context, steps []step, use func(step, []byte)) (whole bool) {
	slices.SortFunc(steps, func(a, b step) int { return cmp.Compare(a.offset, b.offset) })
	for len(steps) > 0 {
		var values [][]byte
		if !r.retry(ctx, func() (err error) { values, err = r.read(ctx, steps); return err }) {
			return false
		}
		for i, value := range values {
			if value != nil {
				use(steps[i], value)
			}
		}
		steps = steps[len(values):]
	}
	return true
}

// read returns the values of the leading steps that one fetch brings, and has taken the
// cost of those that are not nil. It caches the other entries whose turn comes soon.
func (r round) read(ctx context.Context, steps []step) (values [][]byte, err error) {
	o := r.owner
	held, wanted := o.cost(steps[0]), 1
	for _, s := range steps[1:] {
		if held+o.cost(s) > min(readBytes, o.maxCost) || s.offset-steps[wanted-1].offset > nearOffsets {
			break
		}
		held, wanted = held+o.cost(s), wanted+1
	}
	fetchBytes := int32(min((steps[wanted-1].offset-steps[0].offset)*blockBytes+aheadBytes, partlog.BatchBytes))
	if err := o.sendRoom.Acquire(ctx, held); err != nil {
		return nil, err
	}
	defer func() { o.sendRoom.Release(held) }()

	values = make([][]byte, wanted)
	var mismatch error
	at, decoded := 0, 0
	next, err := r.log.ReadFrom(ctx, steps[0].offset, fetchBytes, func(batch []*kgo.Record) bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		for _, raw := range batch {
			decoded += len(raw.Value)
			key, isEntry := entryKeyOf(raw)
			for ; at < wanted && steps[at].offset <= raw.Offset; at++ {
				if steps[at].offset == raw.Offset && steps[at].key == key {
					values[at] = bytes.Clone(raw.Value)
				} else if steps[at].offset == raw.Offset {
					mismatch = fmt.Errorf("offset %d of partition %d has another key than before", raw.Offset, raw.Partition)
				}
			}
			if isEntry && raw.Value != nil {
				r.keepIfSoon(key, raw)
			}
		}
		return decoded < aheadBytes || (at < wanted && decoded < readBytes)
	})
	if mismatch != nil {
		r.log.Reread(mismatch)
	}
	if err = cmp.Or(err, mismatch); err != nil {
		return nil, err
	}
	for at < wanted && steps[at].offset < next {
		at++
	}
	for i, value := range values[:at] {
		if value != nil {
			held -= o.cost(steps[i])
		}
	}
	return values[:at], nil
}
