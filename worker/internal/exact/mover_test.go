package exact

import (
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
			o.mover.next[l.number], o.mover.stored[l.number] = o.machine.Cursors()[sourceOf(l)], -1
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
			cursor := &kgo.Record{Key: wait.CursorKey(sourceOf(l)), Value: wait.CursorValue(sourceOf(l), next)}
			write(plan.Raw{Partition: o.log.number, Record: cursor})
		case o.machine.WantsOrderedJobs(8):
			for _, raw := range l.from(next)[:min(l.end-next, 20)] {
				write(o.entryOf(raw, queue.id))
				m.next[l.number] = raw.Offset + 1
			}
		}
	}
}

func (o *owner) entryOf(raw *kgo.Record, topicID string) wait.Entry {
	job := &wire.Copy{Birth: wire.BirthAt(raw, topicID)}
	job.Job, _ = o.kinds.Names.ParseJob(raw, topicID) // a worker would make it a dead letter
	if o.moved[raw] {
		o.excuse(raw, "a second owner moves it")
	}
	o.moved[raw] = true
	return wait.Entry{Rule: rule.Order(), Key: wait.OrderKey(job), Job: job, At: o.now, QueuePartition: raw.Partition, After: new(raw.Offset)}
}
