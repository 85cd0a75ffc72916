package wait

import (
	"bytes"
	"encoding/binary"
	"errors"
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
	cursorPrefix = 'c' // and wire.Identity.Source in hexadecimal, and since the second release what [Cursor.key] adds

	grantPrefix    = 'g' // and its entry's wire.EntryKey
	throttlePrefix = 't' // and a wire.EntryKey
	overridePrefix = 'o' // and a wire.EntryKey with only a gate
)

// A value is "sqg", the version and a form, each of those two in one byte. The numbers of
// a head follow as varints, and then its texts as fields. That of a batch goes on with
// its size and its counts. An entry ends with its job's record.
const (
	gateMagic   = "sqg"
	gateVersion = 1
)

type form byte

const (
	formEntry  form = 'e'
	formEnd    form = 'd'
	formMark   form = 'm'
	formCursor form = 'c'
	formMember form = 'b'

	formGrant    form = 'g'
	formThrottle form = 't'
	formOverride form = 'o'
)

// gateHead is all that a machine needs of a value. Once decoded, its texts share the value's memory.
type gateHead struct {
	form form
	rule rule.Rule
	at   int64         // of the arrival, the end, the sending or the change, in Unix microseconds; or a cursor's rewinds
	job  wire.Identity // of a cursor, only the source and the next offset to move

	// after is the cursor before this job of an ordered queue was moved; notMoved for any other.
	after int64

	kind, key string // the job's; a batch's key is its id, and an override's kind is who has set it

	// Of a batch's callback, and of its end.
	members int
	counts  wire.Batch
}

const notMoved = -1

func recordKey(prefix byte, key wire.EntryKey) []byte {
	return key.Append(append(make([]byte, 0, 33), prefix))
}

// markValue has the limit that the owner went by, or 0. Entries have that of the worker which wrote them, perhaps many deploys ago.
func markValue(sentAt int64, limit int) []byte {
	return (&gateHead{form: formMark, at: sentAt, rule: rule.Rule{Limit: limit}}).append(make([]byte, 0, 32))
}

// size is at least the length of what append appends.
func (h *gateHead) size() int { return 160 + len(h.rule.Name) + len(h.kind) + len(h.key) }

func (h *gateHead) append(data []byte) []byte {
	data = append(append(data, gateMagic...), gateVersion, byte(h.form))
	r, b := &h.rule, &h.job
	for _, number := range [...]int64{
		int64(r.Type), int64(r.Limit), int64(r.Period), int64(r.Most), h.at, b.Source, b.Offset, b.Millis, b.Name, h.after,
	} {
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

// decodeGateHead allocates nothing. It returns what follows the gateHead, with the error if there is one.
func decodeGateHead(value []byte) (h gateHead, f wire.Fields) {
	rest, ok := bytes.CutPrefix(value, []byte(gateMagic))
	switch {
	case !ok || len(rest) < 2 || rest[0] == 0:
		return h, wire.Fields{Err: errors.New("the value was not written by a shareq worker")}
	case rest[0] > gateVersion:
		return h, wire.Fields{Err: errNewerFormat}
	}
	h.form, f = form(rest[1]), wire.Fields{Rest: rest[2:]}
	h.rule.Type, h.rule.Limit = rule.Type(f.Int()), int(f.Int())
	h.rule.Period, h.rule.Most = time.Duration(f.Int()), time.Duration(f.Int())
	h.at, h.job, h.after = f.Int(), wire.Identity{Source: f.Int(), Offset: f.Int(), Millis: f.Int(), Name: f.Int()}, f.Int()
	h.rule.Name, h.kind, h.key = kbin.UnsafeString(f.Bytes()), kbin.UnsafeString(f.Bytes()), kbin.UnsafeString(f.Bytes())
	if h.rule.Type == rule.Batch {
		h.members = int(f.Int())
		h.counts = wire.Batch{Succeeded: int(f.Int()), Dead: int(f.Int()), Cancelled: int(f.Int()), Skipped: int(f.Int())}
	}
	return h, f
}

// decodeJob returns the record in an entry's value, which it shares its bytes with.
func decodeJob(value []byte) (*kgo.Record, error) {
	_, rest := decodeGateHead(value)
	return rest.Record()
}

// entryKeyOf returns the key of an entry, an end, or the tombstone of either.
func entryKeyOf(raw *kgo.Record) (_ wire.EntryKey, ok bool) {
	if len(raw.Key) == 0 || raw.Key[0] != entryPrefix {
		return wire.EntryKey{}, false
	}
	return wire.ParseEntryKey(raw.Key[1:])
}
