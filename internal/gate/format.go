package gate

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"hash/fnv"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/rule"
	"github.com/shareq-go/shareq/internal/wire"
)

// A record's key begins with one of these. An entry and its end have one key.
const (
	entryPrefix  = 'e' // and a wire.EntryKey
	markPrefix   = 'm' // and its entry's wire.EntryKey
	memberPrefix = 'b' // and a wire.EntryKey that has a member's index and how it ended
	cursorPrefix = 'c' // and birth.source, in hexadecimal
)

// A value is "sqg", the version and a form, each of those two in one byte. The numbers of
// a head follow as varints, and then its texts as fields. That of a batch goes on with
// its size and its counts. An entry ends with its job's record.
const (
	magic   = "sqg"
	version = 1
)

type form byte

const (
	formEntry  form = 'e'
	formEnd    form = 'd'
	formMark   form = 'm'
	formCursor form = 'c'
	formMember form = 'b'
)

var errNewerFormat = errors.New("the record is in a newer format")

// head is all that a machine needs of a value. Once decoded, its texts share the value's memory.
type head struct {
	form  form
	rule  rule.Rule
	at    int64 // of the arrival, the end or the sending, in Unix microseconds
	birth birth // of a cursor, only the source and the next offset to move

	// after is the cursor before this job of an ordered queue was moved; notMoved for any other.
	after int64

	kind, key string // the job's; a batch's key is its id

	// Of a batch's callback, and of its end.
	members int
	counts  wire.Batch
}

const notMoved = -1

// birth is a job's wire.Birth and id in less memory. The id is odd for a member of a batch,
// and is then the same each time that the batch is sent.
type birth struct{ source, offset, millis, id int64 }

func birthOf(job *wire.Copy) birth {
	born, id := job.Born(), hashOf(job.ID)&^1
	if job.Batch.IsMember() {
		id = hashOf(job.Batch.ID+"/"+strconv.Itoa(job.Batch.Index)) | 1
	}
	if !job.ReadyAt.IsZero() { // a job that ran before then cannot have done its work
		return birth{hashOf(job.ID), born.Offset, job.ReadyAt.UnixMilli(), id}
	}
	return birth{sourceOf(born.Topic, born.TopicID, born.Partition), born.Offset, born.Millis, id}
}

// skipFor returns the verdict of a job that is skipped for another which has yet to end. If
// both are one member of a batch, that member has not ended.
func (b birth) skipFor(other birth, usual string) string {
	if b.id == other.id && b.id&1 == 1 {
		return wire.VerdictResent
	}
	return usual
}

func sourceOf(topic, topicID string, partition int32) int64 {
	return hashOf(topic + "/" + topicID + "/" + strconv.Itoa(int(partition)))
}

func hashOf(text string) int64 {
	h := fnv.New64a()
	h.Write([]byte(text))
	return int64(h.Sum64())
}

// compare needs no clock for two jobs of one partition.
func (b birth) compare(other birth) int {
	if b.source == other.source {
		return cmp.Compare(b.offset, other.offset)
	}
	return cmp.Compare(b.millis, other.millis)
}

func recordKey(prefix byte, key wire.EntryKey) []byte {
	return key.Append(append(make([]byte, 0, 33), prefix))
}

func cursorKey(source int64) []byte {
	return strconv.AppendUint([]byte{cursorPrefix}, uint64(source), 16)
}

func markValue(sentAt int64) []byte {
	return (&head{form: formMark, at: sentAt}).append(make([]byte, 0, 32))
}

func cursorValue(source, next int64) []byte {
	return (&head{form: formCursor, birth: birth{source: source, offset: next}}).append(nil)
}

// size is at least the length of what append appends.
func (h *head) size() int { return 160 + len(h.rule.Name) + len(h.kind) + len(h.key) }

func (h *head) append(data []byte) []byte {
	data = append(append(data, magic...), version, byte(h.form))
	r, b := &h.rule, &h.birth
	for _, number := range [...]int64{int64(r.Type), int64(r.Limit), int64(r.Period), int64(r.Most), h.at, b.source, b.offset, b.millis, b.id, h.after} {
		data = binary.AppendVarint(data, number)
	}
	for _, text := range [...]string{r.Name, h.kind, h.key} {
		data = wire.AppendField(data, []byte(text))
	}
	if c := &h.counts; r.Type == rule.Batch {
		for _, number := range [...]int{h.members, c.Succeeded, c.Dead, c.Cancelled, c.Skipped} {
			data = binary.AppendVarint(data, int64(number))
		}
	}
	return data
}

// decodeHead allocates nothing. It returns what follows the head, with the error if there is one.
func decodeHead(value []byte) (h head, f wire.Fields) {
	rest, ok := bytes.CutPrefix(value, []byte(magic))
	switch {
	case !ok || len(rest) < 2 || rest[0] == 0:
		return h, wire.Fields{Err: errors.New("the value was not written by a shareq worker")}
	case rest[0] > version:
		return h, wire.Fields{Err: errNewerFormat}
	}
	h.form, f = form(rest[1]), wire.Fields{Rest: rest[2:]}
	h.rule = rule.Rule{ID: rule.ID{Type: rule.Type(f.Int())}, Limit: int(f.Int()), Period: time.Duration(f.Int()), Most: time.Duration(f.Int())}
	h.at, h.birth, h.after = f.Int(), birth{f.Int(), f.Int(), f.Int(), f.Int()}, f.Int()
	h.rule.Name, h.kind, h.key = kbin.UnsafeString(f.Bytes()), kbin.UnsafeString(f.Bytes()), kbin.UnsafeString(f.Bytes())
	if h.rule.Type == rule.Batch {
		h.members = int(f.Int())
		h.counts = wire.Batch{Succeeded: int(f.Int()), Dead: int(f.Int()), Cancelled: int(f.Int()), Skipped: int(f.Int())}
	}
	return h, f
}

// decodeJob returns the record in an entry's value, which it shares its bytes with.
func decodeJob(value []byte) (*kgo.Record, error) {
	_, rest := decodeHead(value)
	return rest.Record()
}

// entryKeyOf returns the key of an entry, an end, or the tombstone of either.
func entryKeyOf(raw *kgo.Record) (_ wire.EntryKey, ok bool) {
	if len(raw.Key) == 0 || raw.Key[0] != entryPrefix {
		return wire.EntryKey{}, false
	}
	return wire.ParseEntryKey(raw.Key[1:])
}
