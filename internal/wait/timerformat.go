package wait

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
	timerMagic     = "sqt"
	timerVersion   = 1
	timeBytes      = 8 + 4
	timerHeadBytes = len(timerMagic) + 1 + 1 + timeBytes

	// maxSeconds keeps a time's microseconds within an int64.
	maxSeconds = 1 << 42
)

type timerKind byte

const (
	kindWait  timerKind = 'w'
	kindLease timerKind = 'l'
	kindTick  timerKind = 't' // no timer: a schedule's last tick or its description, or a snapshot
)

// known reports whether this release has the kind. Any other is a later release's.
func (k timerKind) known() bool { return k == kindWait || k == kindLease || k == kindTick }

var errNewerFormat = errors.New("the record is in a newer format")

func appendTimerHead(data []byte, k timerKind, at time.Time) []byte {
	return appendTime(append(append(data, timerMagic...), timerVersion, byte(k)), at)
}

func appendTime(data []byte, at time.Time) []byte {
	data = binary.BigEndian.AppendUint64(data, uint64(min(max(at.Unix(), -maxSeconds), maxSeconds)))
	return binary.BigEndian.AppendUint32(data, uint32(at.Nanosecond()))
}

// Encode returns the value of the schedule's last tick.
func (s TickState) Encode() []byte {
	return appendTime(appendTime(appendTimerHead(nil, kindTick, s.Last), s.Next), s.newestStart)
}

// decodeNext and decodeNewestStart return zero if a tick's record does not have that time.

func decodeNext(data []byte) time.Time { return decodeTimeAt(data, timerHeadBytes) }

func decodeNewestStart(data []byte) time.Time { return decodeTimeAt(data, timerHeadBytes+timeBytes) }

func decodeTimeAt(data []byte, position int) time.Time {
	at, _ := decodeTime(data[min(position, len(data)):])
	return at
}

// size is about the length of the timer's value.
func (t Timer) size() int { return timerHeadBytes + wire.EmbeddedSize(t.Record) }

func (t Timer) value() []byte {
	if t.Lease {
		return t.valueAs(kindLease)
	}
	return t.valueAs(kindWait)
}

func (t Timer) valueAs(k timerKind) []byte {
	return wire.AppendRecord(appendTimerHead(make([]byte, 0, t.size()), k, t.Due), t.Record)
}

// decodeTimerHead reads all that an index needs, and allocates nothing.
func decodeTimerHead(data []byte) (timerKind, time.Time, error) {
	rest, ok := bytes.CutPrefix(data, []byte(timerMagic))
	switch {
	case !ok || len(rest) == 0 || rest[0] == 0:
		return 0, time.Time{}, errors.New("the value is not a timer")
	case rest[0] > timerVersion:
		return 0, time.Time{}, errNewerFormat
	case len(rest) > 1 && !timerKind(rest[1]).known():
		return 0, time.Time{}, errNewerFormat
	case len(data) < timerHeadBytes:
		return 0, time.Time{}, wire.ErrTruncated
	}
	at, err := decodeTime(rest[2:])
	if err != nil {
		return 0, time.Time{}, err
	}
	return timerKind(rest[1]), at, nil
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

// DecodeTimer returns a timer that shares its bytes with the record.
func DecodeTimer(raw *kgo.Record) (Timer, error) {
	k, due, err := decodeTimerHead(raw.Value)
	if err != nil {
		return Timer{}, err
	}
	if k == kindTick {
		return Timer{}, errors.New("the value is a tick, not a timer")
	}
	body := wire.Fields{Rest: raw.Value[timerHeadBytes:]}
	record, err := body.Record()
	if err != nil {
		return Timer{}, err
	}
	return Timer{Key: string(raw.Key), Due: due, Lease: k == kindLease, Record: record}, nil
}
