package wire

import (
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	markerLetter   = "shareq-dead-letter"
	headerGroup    = "shareq-group"
	headerQueue    = "shareq-queue"
	headerFailedAt = "shareq-failed-at"
	headerRejected = "shareq-rejected"
	headerPointer  = "shareq-payload-at-source"
)

var letterFormat = format{markerLetter, []string{headerGroup, headerQueue, headerFailedAt, headerRejected}}

// Letter is a job that has failed for good.
type Letter struct {
	Job
	Queue, Group  string
	Reason, Error string
	Attempts      int
	FailedAt      time.Time

	// Rejected is the record that the worker held last: the source, or a copy
	// in the retry topic. A letter that the broker writes names the same one.
	Rejected Position

	// Birth and History are as in a [Copy], for the status that follows a replay or a purge. Letters of
	// format version 2 have neither, and a pointer has no history.
	Birth   Birth
	History string

	// Pointer means that the key, value and headers stayed at the source.
	Pointer bool

	// Unknown is as in a [Copy]. A pointer must be small, so it leaves them out if
	// they are over MaxHeaderBytes.
	Unknown []kgo.RecordHeader
}

// Record returns the letter as a record for the dead-letter topic.
func (l *Letter) Record(topic string) *kgo.Record {
	more := []kgo.RecordHeader{
		header(headerQueue, l.Queue),
		header(headerGroup, l.Group),
		header(headerReason, l.Reason),
		header(headerError, ClipError(l.Error)),
		header(headerAttempts, strconv.Itoa(l.Attempts)),
		{Key: headerFailedAt, Value: FormatTime(l.FailedAt)},
		header(headerRejected, l.Rejected.String()),
	}
	if l.Birth != (Birth{}) {
		more = append(more, header(headerBirth, l.Birth.String()))
	}
	if l.History != "" && !l.Pointer {
		more = append(more, header(headerHistory, l.History))
	}
	job, unknown := l.Job, l.Unknown
	if l.Pointer {
		job.Key, job.Value, job.Checkpoint = []byte(l.ID), []byte{}, ""
		job.Headers = l.nameHeaders()
		more = append(more, header(headerPointer, "true"))
		if job.Journal != "" {
			job.Journal = lostJournal
		}
		if Size(nil, nil, unknown) > MaxHeaderBytes {
			unknown = nil
		}
	}
	return job.record(topic, letterFormat, plainVersion, more, unknown)
}

// ParseLetter reads a record of a dead-letter topic.
func ParseLetter(r *kgo.Record) (Letter, error) {
	job, t := splitTrailer(r, markerLetter)
	_ = job.readHeaders(nil, job.TopicID) // bad headers may be the very reason for the letter
	rejected, err := ParsePosition(t.text(headerRejected))
	t.check(headerRejected, err)
	l := Letter{
		Job:      job,
		Queue:    t.text(headerQueue),
		Group:    t.text(headerGroup),
		Reason:   t.text(headerReason),
		Error:    t.text(headerError),
		Attempts: t.count(headerAttempts),
		FailedAt: t.time(headerFailedAt),
		Rejected: rejected,
		Pointer:  t.text(headerPointer) != "",
		History:  t.text(headerHistory),
		Unknown:  letterFormat.unknown(t.headers),
	}
	l.Birth, _ = ParseBirth(t.text(headerBirth)) // the letter is whole without one
	return l, t.err
}
