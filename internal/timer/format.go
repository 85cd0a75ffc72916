package timer

import (
	"bytes"
	"encoding/binary"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/wire"
)

// The value of a record in the timer topic, with integers big-endian:
//
//	"sqt"  version:1  kind:1  Unix seconds:8  nanoseconds:4
//	key  value  { header name  header value }
//
// The second line is as [wire.AppendRecord] writes it.
//
// A schedule has two records of the kind tick, which every release passes over when
// it looks for timers. Its last tick is the first line, and then two more times in
// seconds and nanoseconds: the next tick, and when the youngest process that has stored
// the record was started. Older records lack one or both. Its description is both
// lines: the next tick when it was written, and that tick's record.
const (
	magic     = "sqt"
	version   = 1
	timeBytes = 8 + 4
	headBytes = len(magic) + 1 + 1 + timeBytes

	// maxSeconds keeps a time's microseconds within an int64.
	maxSeconds = 1 << 42
)

type kind byte

const (
	kindWait  kind = 'w'
	kindLease kind = 'l'
	kindTick  kind = 't' // no timer: a schedule's last tick, or its description
)

// known reports whether this release has the kind. Any other is a later release's.
func (k kind) known() bool { return k == kindWait || k == kindLease || k == kindTick }

var errNewerFormat = errors.New("the timer is in a newer format")

func appendHead(data []byte, k kind, at time.Time) []byte {
	return appendTime(append(append(data, magic...), version, byte(k)), at)
}

func appendTime(data []byte, at time.Time) []byte {
	data = binary.BigEndian.AppendUint64(data, uint64(min(max(at.Unix(), -maxSeconds), maxSeconds)))
	return binary.BigEndian.AppendUint32(data, uint32(at.Nanosecond()))
}

func encodeTick(tick time.Time) []byte { return appendHead(nil, kindTick, tick) }

func (s tickState) encode() []byte {
	return appendTime(appendTime(encodeTick(s.last), s.next), s.newestStart)
}

// decodeNext and decodeNewestStart return zero if a tick's record does not have that time.

func decodeNext(data []byte) time.Time { return decodeTimeAt(data, headBytes) }

func decodeNewestStart(data []byte) time.Time { return decodeTimeAt(data, headBytes+timeBytes) }

func decodeTimeAt(data []byte, position int) time.Time {
	at, _ := decodeTime(data[min(position, len(data)):])
	return at
}

// encodedBytes is about the length of what encode returns.
func encodedBytes(t Timer) int { return headBytes + wire.EmbeddedSize(t.Record) }

func encode(t Timer) []byte {
	k := kindWait
	if t.Lease {
		k = kindLease
	}
	return encodeAs(k, t)
}

func encodeAs(k kind, t Timer) []byte {
	return wire.AppendRecord(appendHead(make([]byte, 0, encodedBytes(t)), k, t.Due), t.Record)
}

// decodeHead reads all that an index needs, and allocates nothing.
func decodeHead(data []byte) (kind, time.Time, error) {
	rest, ok := bytes.CutPrefix(data, []byte(magic))
	switch {
	case !ok || len(rest) == 0 || rest[0] == 0:
		return 0, time.Time{}, errors.New("the value is not a timer")
	case rest[0] > version:
		return 0, time.Time{}, errNewerFormat
	case len(rest) > 1 && !kind(rest[1]).known():
		return 0, time.Time{}, errNewerFormat
	case len(data) < headBytes:
		return 0, time.Time{}, wire.ErrTruncated
	}
	at, err := decodeTime(rest[2:])
	if err != nil {
		return 0, time.Time{}, err
	}
	return kind(rest[1]), at, nil
}

func decodeTime(data []byte) (time.Time, error) {
	if len(data) < timeBytes {
		return time.Time{}, wire.ErrTruncated
	}
	seconds, nanos := int64(binary.BigEndian.Uint64(data)), binary.BigEndian.Uint32(data[8:])
	if seconds < -maxSeconds || seconds > maxSeconds || nanos >= 1e9 {
		return time.Time{}, errors.New("the timer's time is out of range")
	}
	return time.Unix(seconds, int64(nanos)), nil
}

// decode returns a timer that shares its bytes with the record.
func decode(raw *kgo.Record) (Timer, error) {
	k, due, err := decodeHead(raw.Value)
	if err != nil {
		return Timer{}, err
	}
	if k == kindTick {
		return Timer{}, errors.New("the value is a tick, not a timer")
	}
	body := wire.Fields{Rest: raw.Value[headBytes:]}
	record, err := body.Record()
	if err != nil {
		return Timer{}, err
	}
	return Timer{Key: string(raw.Key), Due: due, Lease: k == kindLease, Record: record}, nil
}

func recordBytes(r *kgo.Record) int { return wire.Size(r.Key, r.Value, r.Headers) }
