package wire

import (
	"cmp"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	markerCopy         = "shareq-copy"
	headerLetter       = "shareq-letter"
	headerDue          = "shareq-due"
	headerSuspicion    = "shareq-suspicion"
	headerSuspectLimit = "shareq-suspect-limit"
	headerWasPaused    = "shareq-was-paused"
	headerSameJob      = "shareq-same-job"
	headerDoubled      = "shareq-doubled"
)

var copyFormat = format{markerCopy, []string{
	headerDue, headerSuspicion, headerSuspectLimit, headerLetter, headerFailedAt, headerWasPaused, headerSameJob, headerDoubled,
}}

// The verdicts that leave no letter.
const (
	VerdictCancelled = "cancelled" // by an operator
	VerdictErased    = "erased"    // cancelled, since its tenant's keys are erased
	VerdictDuplicate = "duplicate" // skipped by a unique rule
	VerdictReplaced  = "replaced"  // skipped by a debounce rule
	VerdictResent    = "resent"    // skipped by either, for the same member of a batch that was sent twice
)

// Cancels reports whether a job with a verdict counts as cancelled.
func Cancels(verdict string) bool { return verdict == VerdictCancelled || verdict == VerdictErased }

// Skips reports whether a verdict is a rule's, that its job need not run.
func Skips(verdict string) bool {
	return verdict == VerdictDuplicate || verdict == VerdictReplaced || verdict == VerdictResent
}

// Copy is a job on its way through the worker's own topics. Its Due replaces
// the time in the job's header.
type Copy struct {
	Job
	Attempts     int    // spent before this copy was written
	Suspicion    int    // grows each time that a process dies with the job
	SuspectLimit int    // how many suspects may run together with the job; 0 if that is not set
	Error        string // of the last failure
	Verdict      string // if set, how the job is to end: one of the above, or the reason of a dead letter
	History      string // a status.History; "" unless the job is tracked, or its end must replace an earlier status

	// Permits is replaced and never changed in place, since copies share it.
	Permits []Permit

	// Ticket is set while a job with steps is away from its home. It too is never changed in place.
	Ticket *Ticket

	// AtSource means that the job could not be copied. It has a verdict, and its letter points to its source.
	AtSource bool

	// WasPaused means that the copy was written to wait for the end of a pause.
	WasPaused bool
	// SameJob means that a rule skips the job for another with its id, or with its place in a batch.
	SameJob bool
	// Doubled means that it may be skipped for another copy of itself: a link is sent again if the job before it runs again.
	Doubled bool

	// Birth is zero in a copy of format version 1. Ask [Copy.Born].
	Birth Birth

	// ReadyAt is when a later link or a callback had no more jobs to wait for; zero for any other job.
	ReadyAt time.Time

	// Written, if set, is the letter for the verdict. Only the hook has yet to be called.
	Written *WrittenLetter

	// Unknown is the headers after the marker that this release does not know.
	// Whoever writes the job's next copy or its letter passes them on.
	Unknown []kgo.RecordHeader
}

// HasFailed reports whether a run of the job has failed. Its attempts do not tell, since a crash can cost one.
func (c *Copy) HasFailed() bool { return c.Error != "" }

// WrittenLetter is a dead letter that has been written.
type WrittenLetter struct {
	At       Position // zero if there is no dead-letter topic
	FailedAt time.Time
}

// Record returns the copy as a record for the retry topic.
func (c *Copy) Record(topic string) *kgo.Record {
	more := make([]kgo.RecordHeader, 0, 8) // on the stack
	more = append(more, header(headerAttempts, strconv.Itoa(c.Attempts)), kgo.RecordHeader{Key: headerDue, Value: FormatTime(c.Due)})
	if c.Birth != (Birth{}) {
		more = append(more, header(headerBirth, c.Birth.String()))
	}
	if !c.ReadyAt.IsZero() {
		more = append(more, kgo.RecordHeader{Key: headerReadyAt, Value: FormatTime(c.ReadyAt)})
	}
	if c.History != "" {
		more = append(more, header(headerHistory, c.History))
	}
	for _, permit := range c.Permits {
		more = permit.AppendHeaders(more)
	}
	if c.AtSource {
		more = append(more, header(headerPointer, "true"))
	}
	if c.WasPaused {
		more = append(more, header(headerWasPaused, "true"))
	}
	if c.SameJob {
		more = append(more, SameJobHeader())
	}
	if c.Doubled {
		more = append(more, DoubledHeader())
	}
	if c.Suspicion > 0 {
		more = append(more, header(headerSuspicion, strconv.Itoa(c.Suspicion)))
	}
	if c.SuspectLimit > 0 {
		more = append(more, header(headerSuspectLimit, strconv.Itoa(c.SuspectLimit)))
	}
	if c.Error != "" {
		more = append(more, header(headerError, ClipError(c.Error)))
	}
	if c.Verdict != "" {
		more = append(more, header(headerReason, c.Verdict))
	}
	if c.Written != nil {
		more = append(more, header(headerLetter, c.Written.At.String()), kgo.RecordHeader{Key: headerFailedAt, Value: FormatTime(c.Written.FailedAt)})
	}
	if c.Ticket != nil {
		more = append(more, c.Ticket.header())
	}
	version := plainVersion
	if c.Ticket != nil || c.Parent != nil || IsSealed(c.Headers) {
		version = secondVersion
	}
	return c.record(topic, copyFormat, version, more, c.Unknown)
}

// Bare returns the job without all that can be large, as one that is to become a dead letter for a reason.
func (c *Copy) Bare(reason, message string) *Copy {
	bare := *c
	bare.Key, bare.Value, bare.Checkpoint, bare.History, bare.Unknown = []byte(c.ID), nil, "", "", nil
	bare.Headers = c.nameHeaders()
	if c.Batch.IsMember() { // or its batch would wait for ever
		bare.Headers = append(bare.Headers, c.Batch.MemberHeaders()...)
	}
	if c.Journal != "" {
		bare.Journal = lostJournal
	}
	bare.Chained, bare.AtSource, bare.Verdict, bare.Error = false, true, reason, message
	return &bare
}

// ParseCopy reads a record of the retry topic. On an error the copy is still
// whole enough to become a dead letter. With [ErrNewerVersion] it has the record's
// key, value and headers, trailer included, so that it can be passed on unchanged.
func ParseCopy(r *kgo.Record) (Copy, error) { return ParseCopyIn(r, "") }

// ParseCopyIn is [ParseCopy] for a reader that knows the id of the record's topic.
func ParseCopyIn(r *kgo.Record, topicID string) (Copy, error) {
	job, t := splitTrailer(r, markerCopy)
	err := job.readHeaders(nil, job.TopicID)
	job.Due = t.time(headerDue)
	c := Copy{
		Job:          job,
		Birth:        t.birth(&job, r, topicID),
		Attempts:     t.count(headerAttempts),
		Suspicion:    t.count(headerSuspicion),
		SuspectLimit: t.count(headerSuspectLimit),
		Error:        t.text(headerError),
		Verdict:      t.text(headerReason),
		History:      t.text(headerHistory),
		ReadyAt:      t.time(headerReadyAt),
		Permits:      t.permits(),
		Ticket:       t.ticket(),
		AtSource:     t.text(headerPointer) != "",
		WasPaused:    t.text(headerWasPaused) != "",
		SameJob:      t.text(headerSameJob) != "",
		Doubled:      t.text(headerDoubled) != "",
		Unknown:      copyFormat.unknown(t.headers),
	}
	if text := t.text(headerLetter); text != "" && c.Verdict != "" {
		if at, err := ParsePosition(text); t.check(headerLetter, err) {
			c.Written = &WrittenLetter{At: at, FailedAt: t.time(headerFailedAt)}
		}
	}
	return c, cmp.Or(t.err, err)
}
