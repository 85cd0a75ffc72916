package wire

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// The values of a marker header. Adding a header needs no new version, because readers carry on those that they do not know.
const (
	plainVersion = "1"

	// secondVersion is that of a copy with a ticket, a parent or a seal. A release without those leaves such a copy to
	// a newer worker. If it ran the job, a home or a parent would wait for ever, or a handler would get sealed bytes.
	secondVersion = "2"
	newestVersion = 2
)

// HeaderReplayOf is the last header of a replay's own record, and holds the position
// of the letter. No later copy or letter has it after its marker.
const HeaderReplayOf = "shareq-replay-of"

// The headers that follow a marker.
const (
	headerSource   = "shareq-source"
	headerEnqueued = "shareq-enqueued-at"
	headerAttempts = "shareq-attempts"
	headerReason   = "shareq-reason"
	headerError    = "shareq-error"

	headerCheckpoint = "shareq-checkpoint"
	headerChain      = "shareq-chain"
	headerRekeyed    = "shareq-rekeyed"

	headerBirth   = "shareq-birth"
	headerHistory = "shareq-history"
	headerReadyAt = "shareq-ready-at"
)

// ErrNoMarker means that a record is not the copy or letter that was expected.
var ErrNoMarker = errors.New("the record was not written by a shareq worker")

// ErrNewerVersion means that a later release wrote a record, in a format that this one cannot read.
var ErrNewerVersion = errors.New("upgrade shareq")

// format is one kind of trailer.
type format struct {
	marker  string
	headers []string // those that only this kind has
}

// knows reports whether a header has a meaning in the format. Both markers count,
// because a marker that was carried on would hide the trailer before it.
func (f format) knows(key string) bool {
	switch key {
	case markerCopy, markerLetter, headerSource, headerEnqueued, headerAttempts, headerReason, headerError, headerCheckpoint, headerChain,
		headerRekeyed, headerBirth, headerHistory, headerReadyAt, headerPermit, headerCost, headerPointer, HeaderReplayOf, HeaderTopicID,
		headerJournal, headerParent, headerAncestor, headerTicket:
		return true
	}
	return slices.Contains(f.headers, key)
}

// unknown returns the headers that have no meaning in the format, or nil.
func (f format) unknown(headers []kgo.RecordHeader) []kgo.RecordHeader {
	var unknown []kgo.RecordHeader
	for _, h := range headers {
		if !f.knows(h.Key) {
			unknown = append(unknown, h)
		}
	}
	return unknown
}

// trailer is the headers after a marker. Its readers keep the first error.
type trailer struct {
	headers []kgo.RecordHeader
	err     error
}

func header(key, value string) kgo.RecordHeader {
	return kgo.RecordHeader{Key: key, Value: []byte(value)}
}

// record returns the job with a trailer: the marker, the job's origin, the format's
// own headers, and those of the carried ones that cannot be mistaken for these.
func (j *Job) record(topic string, f format, version string, own, carried []kgo.RecordHeader) *kgo.Record {
	origin := []kgo.RecordHeader{
		header(f.marker, version),
		header(headerSource, j.Source.String()),
		{Key: headerEnqueued, Value: FormatTime(j.EnqueuedAt)},
	}
	if j.TopicID != "" {
		origin = append(origin, header(HeaderTopicID, j.TopicID))
	}
	if j.Checkpoint != "" {
		origin = append(origin, header(headerCheckpoint, j.Checkpoint))
	}
	if j.ChainID != "" {
		origin = append(origin, header(headerChain, j.ChainID))
	}
	if j.Rekeyed {
		origin = append(origin, header(headerRekeyed, "true"))
	}
	if j.Journal != "" {
		origin = append(origin, header(headerJournal, j.Journal))
	}
	if j.Parent != nil {
		origin = append(origin, header(headerParent, j.Parent.String()))
	}
	for _, id := range j.Ancestors {
		origin = append(origin, header(headerAncestor, id))
	}
	return &kgo.Record{Topic: topic, Key: j.Key, Value: j.Value, Headers: slices.Concat(j.Headers, origin, own, f.unknown(carried))}
}

// splitTrailer undoes record, leaving the job's own headers unread. Without a
// marker of this version, all of the record is the job.
func splitTrailer(r *kgo.Record, marker string) (Job, *trailer) {
	job := Job{Key: r.Key, Value: r.Value, Headers: r.Headers, EnqueuedAt: r.Timestamp, Source: PositionOf(r)}
	for i, h := range slices.Backward(r.Headers) {
		if h.Key != marker {
			continue
		}
		t := &trailer{headers: r.Headers[i+1:]}
		versionErr := checkVersion(h.Value)
		t.check(marker, versionErr)
		if versionErr == nil || errors.Is(versionErr, ErrNewerVersion) {
			t.readSource(&job) // a job with no id of its own is named by it
		}
		if versionErr != nil {
			return job, &trailer{err: t.err}
		}
		job.Headers = r.Headers[:i:i]
		job.Checkpoint, job.ChainID = t.text(headerCheckpoint), t.text(headerChain)
		job.Rekeyed = t.text(headerRekeyed) != ""
		job.Journal, job.Parent, job.Ancestors = t.text(headerJournal), t.parent(), t.ancestors()
		// Format version 2 could hold a year past 9999 here, which is no reason to give up the job.
		if enqueuedAt, err := ParseTime(t.value(headerEnqueued)); err == nil {
			job.EnqueuedAt = enqueuedAt
		}
		return job, t
	}
	return job, &trailer{err: ErrNoMarker}
}

func checkVersion(value []byte) error {
	if string(value) == plainVersion || string(value) == secondVersion {
		return nil
	}
	if version, err := strconv.ParseUint(string(value), 10, 31); err == nil && version > newestVersion {
		return fmt.Errorf("version %.20q is unknown; %w", value, ErrNewerVersion)
	}
	return fmt.Errorf("%.20q is not a version", value)
}

func (t *trailer) readSource(job *Job) {
	source, err := ParsePosition(t.text(headerSource))
	if t.check(headerSource, err) {
		job.Source, job.TopicID = source, t.text(HeaderTopicID)
	}
}

func (t *trailer) check(key string, err error) bool {
	if err != nil && t.err == nil {
		t.err = fmt.Errorf("header %s: %w", key, err)
	}
	return err == nil
}

func (t *trailer) value(key string) []byte {
	for _, h := range t.headers {
		if h.Key == key {
			return h.Value
		}
	}
	return nil
}

func (t *trailer) text(key string) string { return string(t.value(key)) }

func (t *trailer) time(key string) time.Time {
	value, err := ParseTime(t.value(key))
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
