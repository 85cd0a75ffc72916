package wire

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// formatVersion is the value of a marker header. Adding a header needs no new
// version, because readers skip those that they do not know.
const formatVersion = "1"

// The headers that follow a marker.
const (
	headerSource   = "shareq-source"
	headerEnqueued = "shareq-enqueued-at"
	headerAttempts = "shareq-attempts"
	headerReason   = "shareq-reason"
	headerError    = "shareq-error"
)

// ErrNoMarker means that a record is not the copy or letter that was expected.
var ErrNoMarker = errors.New("the record was not written by a shareq worker")

// trailer is the headers after a marker. Its readers keep the first error.
type trailer struct {
	headers []kgo.RecordHeader
	err     error
}

func header(key, value string) kgo.RecordHeader {
	return kgo.RecordHeader{Key: key, Value: []byte(value)}
}

// record returns the job with the marker, its origin and more appended.
func (j *Job) record(topic, marker string, more ...kgo.RecordHeader) *kgo.Record {
	origin := []kgo.RecordHeader{
		header(marker, formatVersion),
		header(headerSource, j.Source.String()),
		{Key: headerEnqueued, Value: FormatTime(j.EnqueuedAt)},
	}
	return &kgo.Record{Topic: topic, Key: j.Key, Value: j.Value, Headers: slices.Concat(j.Headers, origin, more)}
}

// splitTrailer undoes record, leaving the job's own headers unread. Without a
// marker all of the record is the job.
func splitTrailer(r *kgo.Record, marker string) (Job, *trailer) {
	job := Job{Key: r.Key, Value: r.Value, Headers: r.Headers, EnqueuedAt: r.Timestamp, Source: PositionOf(r)}
	for i, h := range slices.Backward(r.Headers) {
		if h.Key != marker {
			continue
		}
		if string(h.Value) != formatVersion {
			return job, &trailer{err: fmt.Errorf("header %s: version %.20q is unknown; upgrade shareq", marker, h.Value)}
		}
		t := &trailer{headers: r.Headers[i+1:]}
		job.Headers = r.Headers[:i:i]
		job.EnqueuedAt = t.time(headerEnqueued)
		if source, err := ParsePosition(t.text(headerSource)); t.check(headerSource, err) {
			job.Source = source
		}
		return job, t
	}
	return job, &trailer{err: ErrNoMarker}
}

func (t *trailer) check(key string, err error) bool {
	if err != nil && t.err == nil {
		t.err = fmt.Errorf("header %s: %w", key, err)
	}
	return err == nil
}

func (t *trailer) text(key string) string {
	for _, h := range t.headers {
		if h.Key == key {
			return string(h.Value)
		}
	}
	return ""
}

func (t *trailer) time(key string) time.Time {
	value, err := ParseTime([]byte(t.text(key)))
	t.check(key, err)
	return value
}

func (t *trailer) count(key string) int {
	text := t.text(key)
	if text == "" {
		return 0
	}
	value, err := strconv.ParseUint(text, 10, 31)
	if err != nil {
		t.check(key, fmt.Errorf("%.20q is not a count", text))
		return 0
	}
	return int(value)
}
