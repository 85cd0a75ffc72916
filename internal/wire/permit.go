package wire

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/rule"
)

const (
	headerPermit = "shareq-permit"
	// headerCost has a permit's key and its cost. A release without costs could not read them in the permit itself.
	headerCost = "shareq-permit-cost"
)

// EntryKey names one wait at a gate: by a hash of the rule and the job's key, and at random.
type EntryKey struct{ Gate, Wait [12]byte }

// Append appends the key as 32 characters.
func (k EntryKey) Append(text []byte) []byte {
	return base64.RawURLEncoding.AppendEncode(base64.RawURLEncoding.AppendEncode(text, k.Gate[:]), k.Wait[:])
}

// ParseEntryKey reads what Append writes.
func ParseEntryKey(text []byte) (_ EntryKey, ok bool) {
	var data [24]byte
	if len(text) != base64.RawURLEncoding.EncodedLen(len(data)) {
		return EntryKey{}, false
	}
	n, err := base64.RawURLEncoding.Decode(data[:], text)
	return EntryKey{[12]byte(data[:12]), [12]byte(data[12:])}, err == nil && n == len(data)
}

// Permit is a job's right to pass a gate. It has all that any worker needs to give it back.
type Permit struct {
	Rule      rule.ID
	Period    time.Duration // as in the rule
	Partition int32
	Key       EntryKey
	Cost      int32 // 0 counts as 1
}

// AppendHeaders appends the permit as headers to follow a copy's marker.
func (p Permit) AppendHeaders(headers []kgo.RecordHeader) []kgo.RecordHeader {
	text := append(strconv.AppendUint(make([]byte, 0, 64+len(p.Rule.Name)), uint64(p.Rule.Type), 10), ',')
	text = append(strconv.AppendInt(text, int64(p.Partition), 10), ',')
	text = append(p.Key.Append(text), ',')
	text = append(strconv.AppendInt(text, int64(p.Period), 10), ',')
	headers = append(headers, kgo.RecordHeader{Key: headerPermit, Value: append(text, p.Rule.Name...)})
	if p.Cost > 1 {
		headers = append(headers, kgo.RecordHeader{Key: headerCost, Value: strconv.AppendInt(p.costPrefix(), int64(p.Cost), 10)})
	}
	return headers
}

func (p Permit) costPrefix() []byte { return append(p.Key.Append(nil), ',') }

// waitOfPermit reads no more than it needs of a header's value, and returns zeros for one that is bad.
func waitOfPermit(value []byte) [12]byte {
	_, value, _ = bytes.Cut(value, []byte(",")) // the type
	_, value, _ = bytes.Cut(value, []byte(",")) // the partition
	value, _, _ = bytes.Cut(value, []byte(","))
	key, _ := ParseEntryKey(value)
	return key.Wait
}

func parsePermit(text string) (Permit, error) {
	if parts := strings.SplitN(text, ",", 5); len(parts) == 5 {
		typ, typeErr := strconv.ParseUint(parts[0], 10, 8)
		partition, partitionErr := strconv.ParseUint(parts[1], 10, 15)
		key, keyOK := ParseEntryKey([]byte(parts[2]))
		period, periodErr := strconv.ParseUint(parts[3], 10, 63)
		if typeErr == nil && partitionErr == nil && keyOK && periodErr == nil {
			id := rule.ID{Type: rule.Type(typ), Name: parts[4]}
			return Permit{Rule: id, Period: time.Duration(period), Partition: int32(partition), Key: key}, nil
		}
	}
	return Permit{}, fmt.Errorf("%.80q is not type,partition,key,period,name", text)
}

func (t *trailer) permits() (permits []Permit) {
	for _, h := range t.headers {
		if h.Key != headerPermit {
			continue
		}
		if p, err := parsePermit(string(h.Value)); t.check(headerPermit, err) {
			p.Cost = t.costOf(p)
			permits = append(permits, p)
		}
	}
	return permits
}

func (t *trailer) costOf(p Permit) int32 {
	for _, h := range t.headers {
		if h.Key != headerCost {
			continue
		}
		if text, isOwn := bytes.CutPrefix(h.Value, p.costPrefix()); isOwn {
			cost, err := strconv.ParseUint(string(text), 10, 31)
			t.check(headerCost, err)
			return int32(cost)
		}
	}
	return 0
}

// VerdictHeader returns a header that gives a verdict to a copy that has none.
func VerdictHeader(verdict string) kgo.RecordHeader { return header(headerReason, verdict) }

// SameJobHeader returns the header that sets [Copy.SameJob].
func SameJobHeader() kgo.RecordHeader { return header(headerSameJob, "true") }

// DoubledHeader returns the header that sets [Copy.Doubled].
func DoubledHeader() kgo.RecordHeader { return header(headerDoubled, "true") }
