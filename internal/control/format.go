// Package control is the topic through which a queue's jobs are cancelled and paused, and
// its workers are asked what they run. A [View] is what a reader keeps of it.
//
// It starts no goroutine. A view has one writer, and any number of readers.
package control

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/kafkalog"
)

// The partitions. Workers read only the first.
const (
	Orders  int32 = 0
	Reports int32 = 1
)

// The limits, which whoever writes an order keeps to.
const (
	MaxMarks      = 100_000
	MaxPauses     = 1000
	MaxShapes     = 32 // each costs every job a look-up
	MaxMatchBytes = 2 << 10
)

// The keys of orders. The first two go on with a match. A mark has a key of its own, so
// that the tombstone of an old one cannot remove a new one of the same match.
const (
	cancelPrefix = "cancel/" // then random letters and a slash
	pausePrefix  = "pause/"
	rollCallKey  = "roll-call"
	waitPrefix   = "wait/" // then a Purpose; no order, but the state of a BacklogWait
)

// Match selects the jobs that have all that it names. The zero value selects every job.
type Match struct {
	ID     string            `json:"id,omitempty"`
	Kind   string            `json:"kind,omitempty"`
	Batch  string            `json:"batch,omitempty"` // its members
	Header map[string]string `json:"header,omitempty"`
}

// All reports whether the match selects every job.
func (m Match) All() bool { return m.ID == "" && m.Kind == "" && m.Batch == "" && len(m.Header) == 0 }

// String returns JSON, which is the same for equal matches.
func (m Match) String() string { return string(encode(m)) }

// parseMatch refuses a later release's match, which would select more jobs without its unknown fields.
func parseMatch(data []byte) (m Match, ok bool) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	ok = bytes.HasPrefix(data, []byte("{")) && decoder.Decode(&m) == nil
	return m, ok
}

// order is the value of a mark or a pause.
type order struct {
	At time.Time `json:"at"`
	By string    `json:"by,omitempty"` // of a mark, if a person has made it

	// Ends is, for a mark, where the jobs that it covers end in each topic.
	Ends []kafkalog.Ends `json:"ends,omitempty"`
}

// Cancel returns the mark for the matching jobs that were born before the ends.
func Cancel(m Match, ends []kafkalog.Ends, by string, now time.Time) *kgo.Record {
	return &kgo.Record{Key: []byte(cancelPrefix + rand.Text()[:16] + "/" + m.String()), Value: encode(order{At: now.UTC(), By: by, Ends: ends})}
}

// Pause returns the record that pauses the matching jobs.
func Pause(m Match, now time.Time) *kgo.Record {
	return &kgo.Record{Key: []byte(pausePrefix + m.String()), Value: encode(order{At: now.UTC()})}
}

// Resume returns the record that ends the pause of that very match.
func Resume(m Match) *kgo.Record { return &kgo.Record{Key: []byte(pausePrefix + m.String())} }

// RollCall returns the record that makes every worker write a [Report].
func RollCall() *kgo.Record { return &kgo.Record{Key: []byte(rollCallKey), Value: []byte(rand.Text())} }

// Report is a worker's answer to a roll call.
type Report struct {
	RollCall  int64     `json:"roll_call"` // the offset of the last that the worker has read
	Worker    string    `json:"worker"`
	StartedAt time.Time `json:"started_at"`
	Slots     int       `json:"slots"`
	Running   int       `json:"running"`
	Draining  bool      `json:"draining,omitempty"`
	Jobs      []Running `json:"jobs,omitempty"` // the longest running first
}

// Running is a job in a [Report].
type Running struct {
	ID        string    `json:"id"`
	Kind      string    `json:"kind"`
	Attempt   int       `json:"attempt"`
	StartedAt time.Time `json:"started_at"`
	Done      int64     `json:"done,omitempty"`
	Total     int64     `json:"total,omitempty"`
}

// Value returns the report as it is stored.
func (r *Report) Value() []byte { return encode(*r) }

// ParseReport reports false for a tombstone, or anything else that is no report.
func ParseReport(record *kgo.Record) (r Report, ok bool) {
	err := json.Unmarshal(record.Value, &r)
	return r, err == nil
}

func markOf(key []byte) (Match, bool) {
	rest, isMark := bytes.CutPrefix(key, []byte(cancelPrefix))
	if !isMark {
		return Match{}, false
	}
	_, match, _ := bytes.Cut(rest, []byte("/"))
	return parseMatch(match)
}

func encode[T Match | order | Report | waitState | DeclaredLimit](value T) []byte {
	data, _ := json.Marshal(value) // these types always encode
	return data
}
