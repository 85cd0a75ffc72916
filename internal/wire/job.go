// Package wire is the record format: jobs as producers write them, the copies
// that workers pass on, and dead letters.
//
// A copy or a letter keeps the job's key, value and headers as they were, and
// appends headers of its own after a marker. Readers look for the last marker,
// so no header of the job can be mistaken for one of these.
//
// Everything here is a plain value. What is parsed shares memory with its record.
package wire

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// The headers that a producer may set.
const (
	HeaderKind     = "shareq-kind"
	HeaderID       = "shareq-id"
	HeaderAt       = "shareq-at"
	HeaderDeadline = "shareq-deadline"
	HeaderTenant   = "shareq-tenant"
	HeaderPriority = "shareq-priority"

	// HeaderTopicID holds a job's TopicID: after a marker, or in a replay to the queue.
	HeaderTopicID = "shareq-topic-id"

	// HeaderPrefix begins every header that shareq reserves.
	HeaderPrefix = "shareq-"
)

// Position is where a record stands in Kafka.
type Position struct {
	Topic     string
	Partition int32
	Offset    int64
}

// PositionOf returns the position of a fetched record.
func PositionOf(r *kgo.Record) Position {
	return Position{r.Topic, r.Partition, r.Offset}
}

func (p Position) String() string {
	return p.Topic + "/" + strconv.Itoa(int(p.Partition)) + "/" + strconv.FormatInt(p.Offset, 10)
}

// ParsePosition reads the form that String writes.
func ParsePosition(text string) (Position, error) {
	if parts := strings.Split(text, "/"); len(parts) == 3 {
		partition, partitionErr := strconv.ParseInt(parts[1], 10, 32)
		offset, offsetErr := strconv.ParseInt(parts[2], 10, 64)
		if partitionErr == nil && offsetErr == nil {
			return Position{parts[0], int32(partition), offset}, nil
		}
	}
	return Position{}, fmt.Errorf("%.80q is not topic/partition/offset", text)
}

// Job is a record as it was enqueued, with what its headers say.
type Job struct {
	Key, Value []byte
	Headers    []kgo.RecordHeader

	ID, Kind   string
	Due        time.Time // zero if the job was never delayed
	Deadline   time.Time // zero if it has none
	EnqueuedAt time.Time
	Source     Position

	// TopicID is set if the ID is a position, which a recreated topic uses again.
	TopicID string

	// Checkpoint is the JSON that a handler last stored, or "". It follows a marker.
	Checkpoint string

	// ChainID is the id of the first link, in a later link of a chain; "" in any other job. It follows a marker.
	ChainID string
	// Rekeyed means that the job is a later link whose key is not that of the record at its source. It follows a marker.
	Rekeyed bool

	// These follow a marker too.
	Journal   string   // a journal.Journal; "" unless the job has steps
	Parent    *Parent  // nil unless a step has called the job
	Ancestors []string // the ids of its parent and of all before that, the oldest first

	Batch   *BatchRole // nil unless it has a part in one
	Chained bool       // it has later links, and all can be read

	Priority int8
	Sealed   bool
}

// Tenant returns whom the job is for, or "". The header is read exactly, as a cancellation or a pause reads it.
func (j *Job) Tenant() string {
	for _, h := range slices.Backward(j.Headers) {
		if h.Key == HeaderTenant {
			return string(h.Value)
		}
	}
	return ""
}

// MemberOf returns the id of the batch that the job is a member of, or "".
func (j *Job) MemberOf() string {
	if !j.Batch.IsMember() {
		return ""
	}
	return j.Batch.ID
}

// FormatTopicID writes a topic's id as Kafka's tools do.
func FormatTopicID(id [16]byte) string { return base64.RawURLEncoding.EncodeToString(id[:]) }

// ParseJob reads a record of a queue's topic. On an error the job is still
// whole enough to become a dead letter.
func ParseJob(r *kgo.Record) (Job, error) { return Kinds(nil).ParseJob(r, "") }

// Kinds maps each expected kind to itself, so that jobs can share the string.
type Kinds map[string]string

// ParseJob is the function of that name, with one allocation less, for a reader that
// knows the id of the record's topic.
func (k Kinds) ParseJob(r *kgo.Record, topicID string) (Job, error) {
	job := Job{Key: r.Key, Value: r.Value, Headers: r.Headers, EnqueuedAt: r.Timestamp, Source: PositionOf(r)}
	err := job.readHeaders(k, topicID)
	return job, err
}

func (j *Job) readHeaders(known Kinds, topicID string) error {
	problem := CheckLimits(j.Key, j.Value, j.Headers)
	inBatch, brokenLink := false, false
	for _, h := range j.Headers {
		var err error
		switch name := headerName(h); {
		case name == "":
		case name == HeaderKind:
			if j.Kind = known[string(h.Value)]; j.Kind == "" {
				j.Kind, err = readName(h.Value)
			}
		case name == HeaderID:
			j.ID, err = readName(h.Value)
		case name == HeaderAt:
			j.Due, err = ParseTime(h.Value)
		case name == HeaderDeadline:
			j.Deadline, err = ParseTime(h.Value)
		case name == HeaderPriority:
			j.Priority, err = ParsePriority(h.Value)
		case name == headerSealed:
			j.Sealed, err = readSealed(h.Value)
		case h.Key == HeaderTopicID:
			j.TopicID, err = readName(h.Value)
		case isLink(h):
			_, _, err = readLink(h.Value)
			j.Chained, brokenLink = true, brokenLink || err != nil
		case isBatchHeader(h):
			inBatch = true
		}
		if err != nil && problem == nil {
			problem = fmt.Errorf("header %s: %w", h.Key, err)
		}
	}
	j.Chained = j.Chained && !brokenLink
	if inBatch {
		var err error
		j.Batch, err = readBatch(j.Headers)
		problem = cmp.Or(problem, err)
	}
	if problem == nil && j.IsSignal() {
		_, problem = j.Signal()
	}
	if j.ID == "" {
		j.ID, j.TopicID = j.Source.String(), topicID
	}
	return problem
}

func isHeader(h kgo.RecordHeader, name string) bool { return headerName(h) == name }

// headerName returns the name of one of shareq's headers, or "" for one of the user's. It forgives the spaces
// and capitals of a header typed by hand.
func headerName(h kgo.RecordHeader) string {
	if h.Key == HeaderKind || h.Key == HeaderID { // which nearly every job has
		return h.Key
	}
	typed := strings.TrimSpace(h.Key)
	if len(typed) < len(HeaderPrefix) || !strings.EqualFold(typed[:len(HeaderPrefix)], HeaderPrefix) {
		return ""
	}
	if name := strings.ToLower(typed); len(name) == len(typed) { // no other alphabet's letter has become an ASCII one
		return name
	}
	return ""
}

func readName(value []byte) (string, error) {
	value = bytes.TrimSpace(value)
	if len(value) > MaxNameBytes {
		return "", fmt.Errorf("%d bytes long, over the limit of %d", len(value), MaxNameBytes)
	}
	return string(value), nil
}

// IdempotencyKey is as that of a shareq.Message.
func (j *Job) IdempotencyKey() string {
	if j.TopicID == "" {
		return j.ID
	}
	return j.ID + "@" + j.TopicID
}
