package wait

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/partlog"
	"github.com/shareq-go/shareq/internal/plan"
	"github.com/shareq-go/shareq/internal/rule"
	"github.com/shareq-go/shareq/internal/wire"
)

// Entry is a job that is to wait at a gate.
type Entry struct {
	Rule rule.Rule
	Key  string
	Cost int32 // 0 counts as 1
	Job  *wire.Copy
	At   time.Time // of its arrival, from which a debounce counts its quiet

	// These two are for an ordered queue. A key's gate is with the owner that reads the key's partition of the queue.
	QueuePartition int32
	// After is set by that owner, to where its cursor stood before the job.
	After *int64
}

// OrderKey returns a job's key in an ordered queue. A record without one has a gate to itself.
func OrderKey(job *wire.Copy) string {
	if len(job.Key) == 0 {
		return job.Born().String()
	}
	return string(job.Key)
}

// KeyPartition returns the partition, among so many of an ordered queue, that has the jobs with a job's key.
// A later link with a key of its own was never produced there, so Kafka's usual partitioner is assumed.
func KeyPartition(job *wire.Copy, partitions int) int32 {
	if !job.Rekeyed || len(job.Key) == 0 {
		return job.Source.Partition
	}
	return wire.UsualPartition(&kgo.Record{Key: job.Key}, partitions)
}

func gateID(id rule.ID, key string) (gate [12]byte) {
	text := append(wire.AppendField([]byte{byte(id.Type)}, []byte(id.Name)), key...)
	sum := sha256.Sum256(text)
	return [12]byte(sum[:])
}

func partitionOf(gate [12]byte, partitions int) int32 {
	return int32(binary.BigEndian.Uint32(gate[:]) % uint32(partitions))
}

// gatePartition keeps the gates of a fair queue's tenants together, since one owner must choose among them.
func gatePartition(id rule.ID, gate [12]byte, partitions int) int32 {
	if id.Type == rule.Turn {
		gate = turnsGate
	}
	return partitionOf(gate, partitions)
}

var turnsGate = gateID(rule.Fairness().ID, "")

// Encode returns the entry under a new key, so it must not be called again while that write may land.
func (e Entry) Encode(partitions int) (partlog.Write, error) {
	key := wire.EntryKey{Gate: gateID(e.Rule.ID, e.Key)}
	_, _ = rand.Read(key.Wait[:]) // never fails
	partition := gatePartition(e.Rule.ID, key.Gate, partitions)
	if e.Rule.Type == rule.Ordered {
		partition = int32(uint32(e.QueuePartition) % uint32(partitions))
	}
	h := gateHead{
		form: formEntry, rule: e.Rule, at: e.At.UnixMicro(), job: e.Job.Identity(), after: notMoved,
		kind: e.Job.Kind, key: e.Key[:min(len(e.Key), rule.MaxKeyBytes)],
	}
	if e.After != nil {
		h.after = *e.After
	}
	if e.Rule.Type == rule.Batch {
		h.members = e.Job.Batch.Size
	}
	record := e.Job.Record("")
	size := h.size() + wire.EmbeddedSize(record)
	return partlog.Write{
		Partition: partition, Key: recordKey(entryPrefix, key), Size: size,
		Body: func() ([]byte, []kgo.RecordHeader) {
			return wire.AppendRecord(h.append(make([]byte, 0, size)), record), costHeaders(e.Cost)
		},
	}, nil
}

// Return is a permit that is given back.
type Return struct {
	Permit wire.Permit
	Job    *wire.Copy
	// UsedAt, if set, is when a rate's run had started by, or when a unique or debounced
	// job succeeded. The gate then remembers the job. For an order it is [RememberedUntil].
	UsedAt time.Time
	Report Report // of a turn
}

// Encode returns the write that gives the permit back. To repeat that does no harm.
func (r Return) Encode(int) (partlog.Write, error) {
	p := &r.Permit
	record := &kgo.Record{Key: recordKey(entryPrefix, p.Key)}
	remembers := p.Rule.Type == rule.Rate || p.Rule.Type.ForLife()
	if !r.UsedAt.IsZero() && remembers {
		end := gateHead{form: formEnd, rule: rule.Rule{ID: p.Rule, Period: p.Period}, at: r.UsedAt.UnixMicro(), after: notMoved}
		if p.Rule.Type == rule.Rate { // a wait counts from it; the others' ends must cover no job that came after them
			end.at = microsNotBefore(r.UsedAt)
		}
		end.job = r.Job.Identity()
		record.Value, record.Headers = end.append(make([]byte, 0, 64)), costHeaders(p.Cost)
	}
	if p.Rule.Type == rule.Turn {
		record.Headers = []kgo.RecordHeader{r.Report.header()}
	}
	return partlog.WriteOf(p.Partition, record, nil), nil
}

// StoredEntry is an entry as its topic has it.
type StoredEntry struct {
	Rule      rule.Rule // with the numbers that it had when the job came
	Key       string
	Job       wire.Copy // as far as it can be read
	EntryKey  wire.EntryKey
	Partition int32
	Holding   bool      // the job has been sent, and the log says so
	Since     time.Time // when it came, or when it was sent

	// These are of a job with steps, whose rule is of the type rule.Steps, and whose key is its id.
	Offset, Run int64
	Due         time.Time // when its wait or its lease is over; [PausedDue] if no time ends it
}

// EntryOf reads the record of a waiter.
func EntryOf(raw *kgo.Record) StoredEntry {
	if _, isAtHome := homeKeyOf(raw); isAtHome {
		return homeEntryOf(raw)
	}
	h, rest := decodeGateHead(raw.Value)
	s := StoredEntry{Rule: h.rule, Key: strings.Clone(h.key), Partition: raw.Partition, Since: time.UnixMicro(h.at)}
	s.Rule.Name = strings.Clone(h.rule.Name)
	s.EntryKey, _ = entryKeyOf(raw)
	if record, err := rest.Record(); err == nil {
		s.Job, _ = wire.ParseCopy(record)
	}
	if h.rule.Type == rule.Debounce && !s.Job.Due.IsZero() { // its arrival is set so that the quiet ends at its time
		s.Since = raw.Timestamp
	}
	return s
}

// Resend returns the record that has the owner send a holder's job again, as it was when it came to the gate.
func (s *StoredEntry) Resend() plan.Record {
	if s.Rule.Type == rule.Steps {
		return Hurry(&s.Job, wire.Position{Partition: s.Partition, Offset: s.Offset})
	}
	return plan.Raw{Partition: s.Partition, Record: &kgo.Record{Key: recordKey(markPrefix, s.EntryKey)}}
}
