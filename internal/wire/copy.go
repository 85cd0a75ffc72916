package wire

import (
	"cmp"
	"strconv"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	markerCopy      = "shareq-copy"
	headerDue       = "shareq-due"
	headerSuspicion = "shareq-suspicion"
)

// Copy is a job on its way through the worker's own topics. Its Due replaces
// the time in the job's header.
type Copy struct {
	Job
	Attempts  int    // spent before this copy was written
	Suspicion int    // grows each time that a process dies with the job
	Error     string // of the last failure
	Verdict   string // if set, the job is a dead letter for this reason that has yet to be written
}

// Record returns the copy as a record for the retry topic.
func (c *Copy) Record(topic string) *kgo.Record {
	more := []kgo.RecordHeader{
		header(headerAttempts, strconv.Itoa(c.Attempts)),
		{Key: headerDue, Value: FormatTime(c.Due)},
	}
	if c.Suspicion > 0 {
		more = append(more, header(headerSuspicion, strconv.Itoa(c.Suspicion)))
	}
	if c.Error != "" {
		more = append(more, header(headerError, ClipError(c.Error)))
	}
	if c.Verdict != "" {
		more = append(more, header(headerReason, c.Verdict))
	}
	return c.record(topic, markerCopy, more...)
}

// ParseCopy reads a record of the retry topic. On an error the copy is still
// whole enough to become a dead letter.
func ParseCopy(r *kgo.Record) (Copy, error) {
	job, t := splitTrailer(r, markerCopy)
	err := job.readHeaders(nil)
	job.Due = t.time(headerDue)
	c := Copy{
		Job:       job,
		Attempts:  t.count(headerAttempts),
		Suspicion: t.count(headerSuspicion),
		Error:     t.text(headerError),
		Verdict:   t.text(headerReason),
	}
	return c, cmp.Or(t.err, err)
}
