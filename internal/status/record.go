// Package status is the topic that says what has become of tracked jobs, and how any other has ended if that was no
// plain success. Each record is a job's whole status, and an [Index] finds the one that counts. It starts no goroutine.
package status

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/journal"
	"github.com/shareq-go/shareq/internal/partlog"
	"github.com/shareq-go/shareq/internal/wire"
)

// State is where a job is in its life.
type State string

// The states that workers write.
const (
	Queued    State = "queued"
	Scheduled State = "scheduled"
	Retrying  State = "retrying"
	Paused    State = "paused"
	Waiting   State = "waiting"
	Running   State = "running"
	Succeeded State = "succeeded"
	Dead      State = "dead"
	Cancelled State = "cancelled"
	Skipped   State = "skipped"
)

// The states that inspectors write, of a job that was dead.
const (
	Replayed State = "replayed"
	Purged   State = "purged"
)

// ends has the states in which a job runs no more.
var ends = [...]State{Succeeded, Dead, Cancelled, Skipped, Replayed, Purged}

// DefaultKeep is how long the status of an untracked job is shown, and the least that its topic is created to keep it.
const DefaultKeep = 7 * 24 * time.Hour

// Ended reports whether a job in that state runs no more.
func (s State) Ended() bool { return slices.Contains(ends[:], s) }

// An index reads the key, which is the state, the birth and the id with a space between
// them, and these headers. So a worker that has lost a job overwrites no other state.
const (
	headerRuns    = "shareq-runs"
	headerExpires = "shareq-expires" // in Unix seconds
	headerGaveWay = "shareq-gave-way"
)

// Record is a job's status at one moment.
type Record struct {
	ID      string     `json:"-"`
	Birth   wire.Birth `json:"-"`
	State   State      `json:"-"`
	Expires time.Time  `json:"-"`
	// GaveWay means that the job was skipped for another that may have its id, whose status it must not hide.
	GaveWay bool `json:"-"`

	Kind       string    `json:"kind"`
	Tenant     string    `json:"tenant,omitempty"`
	Batch      string    `json:"batch,omitempty"`  // that it is a member of
	Parent     string    `json:"parent,omitempty"` // the id of the job that has called it
	Spent      int       `json:"spent,omitempty"`  // attempts, at its end
	EnqueuedAt time.Time `json:"enqueued_at,omitzero"`
	UpdatedAt  time.Time `json:"updated_at"`
	Due        time.Time `json:"due,omitzero"`
	Reason     string    `json:"reason,omitempty"`
	Error      string    `json:"error,omitempty"`
	Sealed     bool      `json:"sealed,omitempty"` // the job is, and so are its result, errors and steps
	History
	Outputs

	Steps []journal.Step `json:"steps,omitempty"` // of a job that has ended
}

// Outputs is what a handler has said in one run.
type Outputs struct {
	Done   int64           `json:"done,omitempty"`
	Total  int64           `json:"total,omitempty"`
	Result json.RawMessage `json:"result,omitempty"`
}

// Encode returns the write of the status, to the partition that its id leads to.
func (r *Record) Encode(partitions int) (partlog.Write, error) {
	return partlog.WriteOf(partlog.PartitionOf([]byte(r.ID), partitions), r.Stored(), nil), nil
}

// Stored returns the key, value and headers. It sets the record's times to what JSON can hold.
func (r *Record) Stored() *kgo.Record {
	r.EnqueuedAt, r.Due = jsonTime(r.EnqueuedAt), jsonTime(r.Due)
	var value bytes.Buffer
	encoder := json.NewEncoder(&value)
	encoder.SetEscapeHTML(false) // which could make a result six times as long
	_ = encoder.Encode(r)        // the result is JSON already
	record := &kgo.Record{
		Key: []byte(string(r.State) + " " + r.Birth.String() + " " + r.ID), Value: bytes.TrimSpace(value.Bytes()),
		Headers: []kgo.RecordHeader{
			{Key: headerRuns, Value: strconv.AppendInt(nil, int64(r.Runs), 10)},
			{Key: headerExpires, Value: strconv.AppendInt(nil, r.Expires.Unix(), 10)},
		},
	}
	if r.GaveWay {
		record.Headers = append(record.Headers, kgo.RecordHeader{Key: headerGaveWay})
	}
	return record
}

// Decode reads a record of the topic.
func Decode(record *kgo.Record) (Record, error) {
	r, err := decodeHead(record)
	if err == nil {
		err = json.Unmarshal(record.Value, &r)
	}
	if err != nil {
		return Record{}, fmt.Errorf("read the status at %s: %w", wire.PositionOf(record), err)
	}
	return r, nil
}

// decodeHead reads all that an index needs.
func decodeHead(record *kgo.Record) (r Record, err error) {
	state, rest, _ := strings.Cut(string(record.Key), " ")
	birth, id, _ := strings.Cut(rest, " ")
	r.ID, r.State = id, State(state)
	for _, h := range record.Headers {
		switch number, _ := strconv.ParseInt(string(h.Value), 10, 64); h.Key {
		case headerRuns:
			r.Runs = int(number)
		case headerExpires:
			r.Expires = time.Unix(number, 0)
		case headerGaveWay:
			r.GaveWay = true
		}
	}
	r.Birth, err = wire.ParseBirth(birth)
	return r, err
}
