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
	cursorPrefix = 'c' // and birth.source, in hexadecimal
)

// A value is "sqg", the version and a form, each of those two in one byte. The numbers of
// a head follow as varints, and then its texts as fields. An entry ends with its job's record.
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

	kind, key string // the job's
}

const notMoved = -1

// birth is a job's wire.Birth and id in less memory.
type birth struct{ source, offset, millis, id int64 }

func birthOf(job *wire.Copy) birth {
	born := job.Born()
	return birth{sourceOf(born.Topic, born.TopicID, born.Partition), born.Offset, born.Millis, hashOf(job.ID)}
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

func markValue(sentAt int64) []byte { return (&head{form: formMark, at: sentAt}).append(nil) }

func cursorValue(source, next int64) []byte {
	return (&head{form: formCursor, birth: birth{source: source, offset: next}}).append(nil)
}

// size is at least the length of what append appends.
func (h *head) size() int { return 128 + len(h.rule.Name) + len(h.kind) + len(h.key) }

func (h *head) append(data []byte) []byte {
	data = append(append(data, magic...), version, byte(h.form))
	r, b := &h.rule, &h.birth
	for _, number := range [...]int64{int64(r.Type), int64(r.Limit), int64(r.Period), int64(r.Most), h.at, b.source, b.offset, b.millis, b.id, h.after} {
		data = binary.AppendVarint(data, number)
	}
	for _, text := range [...]string{r.Name, h.kind, h.key} {
		data = wire.AppendField(data, []byte(text))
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
