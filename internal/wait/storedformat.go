package wait

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/calendar"
	"github.com/shareq-go/shareq/internal/partlog"
	"github.com/shareq-go/shareq/internal/wire"
)

// A stored schedule has two records in one partition of the timers, so that an owner never writes over an edit.
// Their keys are a prefix and the name. Their values are a timer's head of the kind tick, which earlier releases
// pass over, and then storedVersion.
//
//	the definition, which only users write   the time of the put; expression, zone and user as fields; the job's record
//	the progress, which only owners write    the time after which ticks fire; the other numbers of a progress as varints
const (
	definitionPrefix = "stored/"
	progressPrefix   = "stored-progress/"
	storedVersion    = 1
)

// Definition is a schedule that a user has put at run time.
type Definition struct {
	Name string
	calendar.Times
	By string
	At time.Time
	// Job has no id. Without a key, each tick's is its id.
	Job *kgo.Record
}

// SchedulePartition returns that of a stored schedule, if they are spread over so many. One in
// code with the same name has it too, so that one owner decides which of them ticks.
func SchedulePartition(name string, spread int) int32 {
	return partlog.PartitionOf(TickKey(name), spread)
}

// Record returns the definition as it is stored.
func (d Definition) Record() *kgo.Record {
	value := append(appendTimerHead(nil, kindTick, d.At), storedVersion)
	for _, text := range [...]string{d.Expr, d.Zone, d.By} {
		value = wire.AppendField(value, []byte(text))
	}
	return &kgo.Record{Key: []byte(definitionPrefix + d.Name), Value: wire.AppendRecord(value, d.Job)}
}

// ScheduleTombstones returns the records that delete a stored schedule. With its progress left behind, one that was put
// again could make up for a tick of the time between.
func ScheduleTombstones(name string) []*kgo.Record {
	return []*kgo.Record{{Key: []byte(definitionPrefix + name)}, {Key: []byte(progressPrefix + name)}}
}

// DefinitionOf returns one that shares its job's bytes with the record.
func DefinitionOf(raw *kgo.Record) (d Definition, err error) {
	var body wire.Fields
	d.Name, _, _ = storedNameOf(raw)
	d.At, body = decodeStoredHead(raw.Value)
	d.Expr, d.Zone, d.By = string(body.Bytes()), string(body.Bytes()), string(body.Bytes())
	d.Job, err = body.Record()
	return d, err
}

func decodeStoredHead(value []byte) (at time.Time, body wire.Fields) {
	_, at, err := decodeTimerHead(value)
	if err != nil {
		return at, wire.Fields{Err: err}
	}
	rest, isKnown := bytes.CutPrefix(value[timerHeadBytes:], []byte{storedVersion})
	if !isKnown {
		return at, wire.Fields{Err: errNewerFormat}
	}
	return at, wire.Fields{Rest: rest}
}

func storedNameOf(raw *kgo.Record) (name string, isDefinition, ok bool) {
	if rest, found := bytes.CutPrefix(raw.Key, []byte(definitionPrefix)); found {
		return string(rest), true, true
	}
	if rest, found := bytes.CutPrefix(raw.Key, []byte(progressPrefix)); found {
		return string(rest), false, true
	}
	return "", false, false
}

// progress is how far a stored schedule has come. Its times are in Unix microseconds.
type progress struct {
	times uint64 // the hash of those that it is about
	from  int64  // ticks after this have yet to fire
	last  int64  // tick; 0 if none has fired
	basis int64  // the offset of the definition that its owner had
}

func (p progress) record(name string) *kgo.Record {
	value := append(appendTimerHead(nil, kindTick, time.UnixMicro(p.from)), storedVersion)
	value = binary.AppendVarint(binary.AppendVarint(value, int64(p.times)), p.last)
	value = binary.AppendVarint(value, p.basis)
	return &kgo.Record{Key: []byte(progressPrefix + name), Value: value}
}

func decodeProgress(value []byte) (p progress, isNewer bool) {
	from, body := decodeStoredHead(value)
	if p = (progress{from: from.UnixMicro(), times: uint64(body.Int()), last: body.Int(), basis: body.Int()}); body.Err != nil {
		return progress{}, errors.Is(body.Err, errNewerFormat)
	}
	return p, false
}

// TickID returns the id of a schedule's job at a tick.
func TickID(name string, tick time.Time) string { return name + "@" + string(wire.FormatTime(tick)) }

// ScheduledJob returns one of a schedule's jobs. The schedule's record has no id.
func ScheduledJob(of *kgo.Record, id string, due time.Time) *wire.Copy {
	headers := append(slices.Clip(of.Headers),
		kgo.RecordHeader{Key: wire.HeaderID, Value: []byte(id)}, kgo.RecordHeader{Key: wire.HeaderOrigin, Value: []byte(id)})
	job := wire.Job{Key: of.Key, Value: of.Value, Headers: headers, Due: due, EnqueuedAt: due, Rekeyed: len(of.Key) > 0}
	if !job.Rekeyed {
		job.Key = []byte(id)
	}
	return &wire.Copy{Job: job}
}
