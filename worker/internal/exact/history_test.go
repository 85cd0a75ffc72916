package exact

import (
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/share"
	"github.com/shareq-go/shareq/internal/status"
	"github.com/shareq-go/shareq/internal/wait"
	"github.com/shareq-go/shareq/internal/wire"
	"github.com/shareq-go/shareq/test/sim"
	"github.com/shareq-go/shareq/test/workload"
)

// history is all that has happened in a world, for a person to read. The zero value keeps nothing.
type history struct {
	isOn  bool
	lines []line
	jobOf map[string]uint32 // by the key of a timer, or of an entry without its prefix
}

type line struct {
	job  uint32 // 0 if it is about none
	text string
}

func (h *history) note(now time.Time, format string, args ...any) { h.noteJob(now, 0, format, args...) }

func (h *history) noteJob(now time.Time, job uint32, format string, args ...any) {
	if !h.isOn {
		return
	}
	if job != 0 {
		format = fmt.Sprintf("job %d %s", job, format)
	}
	h.lines = append(h.lines, line{job, now.Format("15:04:05.000 ") + fmt.Sprintf(format, args...)})
}

func (h *history) noteEvent(now time.Time, e workload.Event) {
	if e.Attempt == 0 {
		h.noteJob(now, e.Job, "%v", e.Type)
	} else {
		h.noteJob(now, e.Job, "%v: %v, attempt %d in worker %d, process %d", e.Type, e.Behaviour, e.Attempt, e.Worker, e.Process)
	}
}

func (h *history) noteAck(now time.Time, raw *kgo.Record, by *process, ack share.Ack) {
	if h.isOn {
		p, _ := sim.PlanOf(raw.Value)
		what := map[share.Ack]string{share.Accept: "accepted", share.Release: "released", share.Reject: "rejected"}[ack]
		h.noteJob(now, p.Job, "at %s/%d/%d is %s by %v", raw.Topic, raw.Partition, raw.Offset, what, by)
	}
}

func (h *history) noteRecord(now time.Time, raw *kgo.Record) {
	if !h.isOn {
		return
	}
	if h.jobOf == nil {
		h.jobOf = map[string]uint32{}
	}
	what, value := describe(raw)
	key := string(raw.Key[min(len(raw.Key), 1):])
	if p, err := sim.PlanOf(value); err == nil && p.Job != 0 {
		h.jobOf[key] = p.Job
	}
	if job := h.jobOf[key]; job != 0 {
		h.noteJob(now, job, "%s at %s/%d/%d, key %.40q", what, raw.Topic, raw.Partition, raw.Offset, raw.Key)
	}
}

// describe says what a record is, and returns the arguments of the job in it, if any.
func describe(raw *kgo.Record) (what string, args []byte) {
	timer, isTimer := wait.TimerOf(raw)
	switch job, _ := wire.ParseCopy(raw); {
	case raw.Value == nil:
		return "has a tombstone", nil
	case isTimer && timer.Lease:
		return "has a lease until " + timer.Due.Local().Format("15:04:05.000"), timer.Record.Value
	case isTimer:
		return "has a timer for " + timer.Due.Local().Format("15:04:05.000"), timer.Record.Value
	case strings.HasSuffix(raw.Topic, "gates") && raw.Key[0] == 'm':
		return "is marked as sent", nil
	case strings.HasSuffix(raw.Topic, "gates") && raw.Key[0] == 'g':
		return "has a grant", nil
	case strings.HasSuffix(raw.Topic, "gates") && raw.Key[0] == 'h':
		entry := wait.EntryOf(raw)
		return fmt.Sprintf("%s has a record of the form %c and run %d at its home", entry.Job.ID, raw.Value[4], entry.Run), entry.Job.Value
	case strings.HasSuffix(raw.Topic, "gates"):
		entry := wait.EntryOf(raw)
		return fmt.Sprintf("has an entry or its end for %v", entry.Rule.ID), entry.Job.Value
	case strings.HasSuffix(raw.Topic, "status"):
		record, _ := status.Decode(raw)
		return "is " + string(record.State), fmt.Appendf(nil, `{"job":%s}`, strings.TrimSuffix(record.ID, "/callback"))
	default:
		return fmt.Sprintf("%s has a record with %d permits, ticket %v, suspicion %d and verdict %q", job.ID, len(job.Permits), job.Ticket, job.Suspicion, job.Verdict), raw.Value
	}
}

// about returns the lines about some jobs, and those about none.
func (h *history) about(isShown func(job uint32) bool) string {
	var text strings.Builder
	for _, l := range h.lines {
		if l.job == 0 || isShown(l.job) {
			text.WriteString(l.text + "\n")
		}
	}
	return text.String()
}
