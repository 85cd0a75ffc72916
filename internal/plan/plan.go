// Package plan is the writes that follow a decision, as a value, and the one executor of such values.
// It touches neither Kafka nor the clock, and starts no goroutine: a [Host] does that for it.
package plan

import (
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/partlog"
	"github.com/shareq-go/shareq/internal/wire"
)

// Plan is all that must be written before a job's record is acknowledged. The writes of a stage go
// side by side, and the next stage begins once all are confirmed. A plain success has no stage.
type Plan struct {
	Stages [][]Write
}

// Then adds a stage, unless it would be empty.
func (p *Plan) Then(stage ...Write) {
	if len(stage) > 0 {
		p.Stages = append(p.Stages, stage)
	}
}

// Target is a topic, and the connection that leads to it.
type Target uint8

// The targets. Leases is the topic of Timers, and Permits and Runs are that of Gates, on connections that no flood of those holds up.
const (
	Timers Target = iota
	Leases
	Retry
	DeadLetters
	Gates
	Permits
	Runs // what a job with steps writes to its home while a worker acts for it
	Statuses

	Targets // their number
)

// Write is one record of a plan.
type Write struct {
	Target Target
	Record Record

	// Smaller, if set, is written in place of a record that does not fit its topic.
	Smaller Record

	// Optional means that the plan goes on without a record that can never fit.
	Optional bool
}

// Record is a value that can be written.
type Record interface {
	// Encode returns one try at the write, for a topic of so many partitions.
	Encode(partitions int) (partlog.Write, error)
}

// Copy is a job for the retry topic.
type Copy struct{ *wire.Copy }

// Encode implements [Record]. By its key, a job that is passed on would come straight back.
func (c Copy) Encode(int) (partlog.Write, error) { return anywhere(c.Record("")), nil }

// Letter is a job for the dead-letter topic.
type Letter struct{ *wire.Letter }

// Encode implements [Record].
func (l Letter) Encode(int) (partlog.Write, error) { return anywhere(l.Record("")), nil }

func anywhere(record *kgo.Record) partlog.Write {
	return partlog.WriteOf(partlog.AnyPartition, record, nil)
}

// Raw is a record that is written as it is.
type Raw struct {
	Partition int32 // or partlog.AnyPartition
	*kgo.Record
}

// Encode implements [Record].
func (r Raw) Encode(int) (partlog.Write, error) {
	return partlog.WriteOf(r.Partition, r.Record, nil), nil
}
