package gate

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/partlog"
	"github.com/shareq-go/shareq/internal/rule"
	"github.com/shareq-go/shareq/internal/wire"
)

// Entry is a job that is to wait at a gate.
type Entry struct {
	Rule rule.Rule
	Key  string
	Job  *wire.Copy
}

// OrderKey returns a job's key in an ordered queue. A record without one has a gate to itself.
func OrderKey(job *wire.Copy) string {
	if len(job.Key) == 0 {
		return job.Born().String()
	}
	return string(job.Key)
}

func gateID(id rule.ID, key string) (gate [12]byte) {
	text := append(wire.AppendField([]byte{byte(id.Type)}, []byte(id.Name)), key...)
	sum := sha256.Sum256(text)
	return [12]byte(sum[:])
}

func partitionOf(gate [12]byte, partitions int) int32 {
	return int32(binary.BigEndian.Uint32(gate[:]) % uint32(partitions))
}

// write returns the entry under a new key. after is as in a head.
func (e Entry) write(partitions int, now time.Time, after int64, done func(error)) partlog.Write {
	key := wire.EntryKey{Gate: gateID(e.Rule.ID, e.Key)}
	_, _ = rand.Read(key.Wait[:]) // never fails
	partition := partitionOf(key.Gate, partitions)
	if e.Rule.Type == rule.Ordered { // with the owner that reads its partition of the queue
		partition = int32(uint32(e.Job.Source.Partition) % uint32(partitions))
	}
	h := head{form: formEntry, rule: e.Rule, at: now.UnixMicro(), birth: birthOf(e.Job), after: after, kind: e.Job.Kind, key: e.Key[:min(len(e.Key), rule.MaxKeyBytes)]}
	if e.Rule.Type == rule.Batch {
		h.members = e.Job.Batch.Size
	}
	record := e.Job.Record("")
	size := h.size() + wire.EmbeddedSize(record)
	return partlog.Write{
		Partition: partition, Key: recordKey(entryPrefix, key), Size: size, Done: done,
		Body: func() ([]byte, []kgo.RecordHeader) {
			return wire.AppendRecord(h.append(make([]byte, 0, size)), record), nil
		},
	}
}

// Return is a permit that is given back.
type Return struct {
	Permit wire.Permit
	Job    *wire.Copy

	// UsedAt, if set, is when a rate's run had started by, or when a unique or debounced
	// job succeeded. The gate then remembers the job.
	UsedAt time.Time
}

func (r Return) write(done func(error)) partlog.Write {
	p := &r.Permit
	record := &kgo.Record{Key: recordKey(entryPrefix, p.Key)}
	if !r.UsedAt.IsZero() && remembers(p.Rule.Type) {
		end := head{form: formEnd, rule: rule.Rule{ID: p.Rule, Period: p.Period}, at: r.UsedAt.UnixMicro(), birth: birthOf(r.Job), after: notMoved}
		record.Value = end.append(make([]byte, 0, 64))
	}
	return partlog.WriteOf(p.Partition, record, done)
}

func remembers(t rule.Type) bool { return t == rule.Rate || t == rule.Unique || t == rule.Debounce }
