package exact

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/plan"
	"github.com/shareq-go/shareq/internal/rule"
	"github.com/shareq-go/shareq/internal/wait"
	"github.com/shareq-go/shareq/internal/wire"
	"github.com/shareq-go/shareq/test/sim"
)

// mover takes the records of an ordered queue to their gates, as that of package owner does.
type mover struct {
	next, stored map[int32]int64 // by the queue's partition
	writing      int
	hasFailed    bool
	passed       []*kgo.Record // the signals that it has sent
}

func (m *mover) isIdle() bool { return m == nil || m.writing == 0 }

func (o *owner) move() {
	if !o.Ordered || !o.mover.isIdle() {
		return
	}
	queue := o.topics[o.names.Queue]
	sourceOf := func(l *log) int64 { return wire.SourceOf(queue.name, queue.id, l.number) }
	if o.mover == nil || o.mover.hasFailed {
		o.mover = &mover{next: map[int32]int64{}, stored: map[int32]int64{}}
		for _, l := range queue.partitions {
			o.mover.next[l.number], o.mover.stored[l.number] = o.machine.Cursors()[sourceOf(l)].Next, -1
		}
	}
	m := o.mover
	write := func(record plan.Record) {
		m.writing++
		o.write(record, func(_ wire.Position, err error) { m.writing, m.hasFailed = m.writing-1, m.hasFailed || err != nil })
	}
	for _, l := range queue.partitions {
		next := m.next[l.number]
		switch {
		case l.number%sim.OwnPartitions != o.log.number:
		case m.stored[l.number] != next:
			m.stored[l.number] = next
			write(plan.Raw{Partition: o.log.number, Record: wait.Cursor{Source: sourceOf(l), Next: next}.Record()})
		case o.machine.WantsOrderedJobs(8):
			records := l.from(next)[:min(l.end-next, 20)]
			if o.passSignals(records, queue.id) {
				continue
			}
			after := next
			for _, raw := range records {
				if entry := o.entryOf(raw, queue.id, after); !entry.Job.IsSignal() {
					write(entry)
					after = raw.Offset + 1
				}
				m.next[l.number] = raw.Offset + 1
			}
		}
	}
}

// passSignals sends those that this mover has not, and reports whether the entries must wait for that.
func (o *owner) passSignals(records []*kgo.Record, topicID string) (some bool) {
	m := o.mover
	for _, raw := range records {
		job := &wire.Copy{Birth: wire.BirthAt(raw, topicID)}
		if job.Job, _ = wire.ParseJob(raw); !job.IsSignal() || slices.Contains(m.passed, raw) {
			continue
		}
		some, m.passed = true, append(m.passed, raw)
		m.writing++
		o.writers[plan.Retry].start(plan.Copy{Copy: job}, func(_ wire.Position, err error) {
			m.writing, m.hasFailed, o.passed[raw] = m.writing-1, m.hasFailed || err != nil, o.passed[raw] || err == nil
		})
	}
	return some
}

func (o *owner) entryOf(raw *kgo.Record, topicID string, after int64) wait.Entry {
	job := &wire.Copy{Birth: wire.BirthAt(raw, topicID)}
	job.Job, _ = o.kinds.Names.ParseJob(raw, topicID) // a worker would make it a dead letter
	o.moved[raw] = true
	return wait.Entry{Rule: rule.Order(), Key: wait.OrderKey(job), Job: job, At: o.now, QueuePartition: raw.Partition, After: &after}
}
