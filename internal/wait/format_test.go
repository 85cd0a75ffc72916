package wait

import (
	"bytes"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/partlog"
)

func sameBytes(a, b []byte) bool { return bytes.Equal(a, b) && (a == nil) == (b == nil) }

func sameRecord(a, b *kgo.Record) bool {
	return sameBytes(a.Key, b.Key) && sameBytes(a.Value, b.Value) &&
		slices.EqualFunc(a.Headers, b.Headers, func(a, b kgo.RecordHeader) bool { return a.Key == b.Key && sameBytes(a.Value, b.Value) })
}

func sameTimer(a, b Timer) bool {
	return a.Due.Equal(b.Due) && a.Lease == b.Lease && sameRecord(a.Record, b.Record)
}

// Topics hold these bytes, so they must never change.
var samples = map[string]Timer{
	"sqt\x01w\x00\x00\x00\x00\x01\x02\x03\x04\x00\x00\x00\x05\x02k\x04{}\x04\x02a\x02b\x02c\x01": {
		Due:    time.Unix(0x01020304, 5),
		Record: &kgo.Record{Key: []byte("k"), Value: []byte("{}"), Headers: []kgo.RecordHeader{{Key: "a", Value: []byte("b")}, {Key: "c"}}},
	},
	"sqt\x01l\xff\xff\xff\xff\xff\xff\xff\xff\x00\x00\x00\x00\x01\x00\x00": {
		Due: time.Unix(-1, 0), Lease: true, Record: &kgo.Record{Value: []byte{}},
	},
}

func TestStoredFormat(t *testing.T) {
	for stored, timer := range samples {
		if got := string(timer.value()); got != stored {
			t.Errorf("encoded %q, want %q", got, stored)
		}
		if got, err := DecodeTimer(&kgo.Record{Value: []byte(stored)}); err != nil || !sameTimer(got, timer) {
			t.Errorf("decoded %q as %+v, %v", stored, got, err)
		}
		for end := range stored {
			if _, err := DecodeTimer(&kgo.Record{Value: []byte(stored[:end])}); err == nil {
				t.Errorf("decoded the cut %q", stored[:end])
			}
		}
	}
	if got := string(appendTimerHead(nil, kindTick, time.Unix(0x0102, 0))); got != "sqt\x01t\x00\x00\x00\x00\x00\x00\x01\x02\x00\x00\x00\x00" {
		t.Errorf("encoded a tick as %q", got)
	}
	if got := partlog.PartitionOf([]byte("123456789"), 1000); got != 0xCBF43926%1000 { // CRC-32's check value
		t.Errorf("chose partition %d", got)
	}
}

func FuzzDecode(f *testing.F) {
	for stored := range samples {
		f.Add([]byte(stored))
	}
	f.Fuzz(func(t *testing.T, value []byte) {
		raw := &kgo.Record{Key: []byte("k"), Value: value}
		m := New(Config{})
		m.Apply(raw)
		s, _ := m.timers.find(idOf(raw.Key))
		timer, err := DecodeTimer(raw)
		if err != nil {
			return
		}
		if s == nil || time.UnixMicro(s.due).Before(timer.Due) {
			t.Errorf("a timer for %v is indexed as %+v", timer.Due, s)
		}
		if again, err := DecodeTimer(&kgo.Record{Value: timer.value()}); err != nil || !sameTimer(again, timer) {
			t.Errorf("%+v came back as %+v, %v", timer, again, err)
		}
	})
}
