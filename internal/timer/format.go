package timer

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/wire"
)

// The value of a record in the timer topic, with integers big-endian:
//
//	"sqt"  version:1  kind:1  Unix seconds:8  nanoseconds:4
//	key  value  { header name  header value }
//
// Each field of the second line is a signed varint length, -1 for nil, and then
// its bytes. The number of headers is a varint before them.
//
// A schedule has two records of the kind tick, which every release passes over when
// it looks for timers. Its last tick is the first line, and then the next tick's
// seconds and nanoseconds; the first release leaves those out. Its description is
// both lines: the next tick when it was written, and that tick's record.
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

var (
	errNewerFormat = errors.New("the timer is in a newer format")
	errTruncated   = errors.New("the timer is cut short")
)

func appendHead(data []byte, k kind, at time.Time) []byte {
	return appendTime(append(append(data, magic...), version, byte(k)), at)
}

func appendTime(data []byte, at time.Time) []byte {
	data = binary.BigEndian.AppendUint64(data, uint64(min(max(at.Unix(), -maxSeconds), maxSeconds)))
	return binary.BigEndian.AppendUint32(data, uint32(at.Nanosecond()))
}

func appendField(data, field []byte) []byte {
	if field == nil {
		return binary.AppendVarint(data, -1)
	}
	return append(binary.AppendVarint(data, int64(len(field))), field...)
}

func encodeTick(tick time.Time) []byte { return appendHead(nil, kindTick, tick) }

func encodeTickAndNext(tick, next time.Time) []byte { return appendTime(encodeTick(tick), next) }

// decodeNext returns zero if a tick's record does not have the next.
func decodeNext(data []byte) time.Time {
	next, _ := decodeTime(data[min(headBytes, len(data)):])
	return next
}

// encodedBytes is about the length of what encode returns.
func encodedBytes(t Timer) int {
	return headBytes + recordBytes(t.Record) + 16 + 4*len(t.Record.Headers)
}

func encode(t Timer) []byte {
	k := kindWait
	if t.Lease {
		k = kindLease
	}
	return encodeAs(k, t)
}

func encodeAs(k kind, t Timer) []byte {
	data := make([]byte, 0, encodedBytes(t))
	data = appendField(appendField(appendHead(data, k, t.Due), t.Record.Key), t.Record.Value)
	data = binary.AppendVarint(data, int64(len(t.Record.Headers)))
	for _, h := range t.Record.Headers {
		data = append(binary.AppendVarint(data, int64(len(h.Key))), h.Key...)
		data = appendField(data, h.Value)
	}
	return data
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
		return 0, time.Time{}, errTruncated
	}
	at, err := decodeTime(rest[2:])
	if err != nil {
		return 0, time.Time{}, err
	}
	return kind(rest[1]), at, nil
}

func decodeTime(data []byte) (time.Time, error) {
	if len(data) < timeBytes {
		return time.Time{}, errTruncated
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
	record, err := decodeRecord(raw.Value[headBytes:])
	if err != nil {
		return Timer{}, err
	}
	return Timer{Key: string(raw.Key), Due: due, Lease: k == kindLease, Record: record}, nil
}

func decodeRecord(data []byte) (*kgo.Record, error) {
	body := fields{rest: data}
	record := &kgo.Record{Key: body.next(), Value: body.next()}
	for n := body.length(); n > 0 && !body.broken; n-- {
		record.Headers = append(record.Headers, kgo.RecordHeader{Key: string(body.next()), Value: body.next()})
	}
	if body.broken {
		return nil, errTruncated
	}
	if len(body.rest) > 0 {
		return nil, fmt.Errorf("the timer has %d bytes too many", len(body.rest))
	}
	return record, nil
}

type fields struct {
	rest   []byte
	broken bool
}

func (f *fields) length() int {
	n, size := binary.Varint(f.rest)
	if size <= 0 || n < -1 || n > int64(len(f.rest)-size) {
		f.broken = true
		return -1
	}
	f.rest = f.rest[size:]
	return int(n)
}

func (f *fields) next() []byte {
	n := f.length()
	if n < 0 {
		return nil
	}
	field := f.rest[:n:n]
	f.rest = f.rest[n:]
	return field
}

func recordBytes(r *kgo.Record) int { return wire.Size(r.Key, r.Value, r.Headers) }
