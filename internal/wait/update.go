package wait

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/journal"
	"github.com/shareq-go/shareq/internal/plan"
	"github.com/shareq-go/shareq/internal/wire"
)

// Update brings a journal up to date with the records of its home that a ticket names.
type Update struct {
	Journal *journal.Journal

	// Records is how many were added.
	Records int
	// Resolved is the wait that this update has ended, or nil.
	Resolved *journal.Step
	// Tombstone, if set, deletes a signal that the journal has taken. It may be written once the journal is.
	Tombstone plan.Record

	signal                   *journal.Step
	children                 map[int]journal.Child
	childBytes, journalBytes int
}

// Add takes in the next record, and keeps none of its bytes.
func (u *Update) Add(raw *kgo.Record) {
	u.Records++
	var step journal.Step
	var child journal.Child
	switch h, body := decodeHomeHead(raw.Value); {
	case h.form == formStep && json.Unmarshal(body.Rest, &step) == nil:
		u.Journal.Put(step)
	case h.form == formSignal && json.Unmarshal(body.Rest, &step) == nil:
		u.signal = &step
		u.Tombstone = plan.Raw{Partition: raw.Partition, Record: &kgo.Record{Key: slices.Clone(raw.Key)}}
	case h.form == formChild && json.Unmarshal(body.Rest, &child) == nil:
		u.addChild(int(h.index), child)
	}
}

// addChild prefers a success, if a fault or a replay has given a child several ends, and else the first.
func (u *Update) addChild(index int, child journal.Child) {
	old, found := u.children[index]
	if found && (old.State == journal.Succeeded || child.State != journal.Succeeded) {
		return
	}
	if u.journalBytes += len(child.Journal); child.Journal != "" && u.journalBytes > journal.MaxChildJournals {
		child.Journal, child.MustStartOver = "", true
	}
	if u.childBytes += child.Bytes(); u.childBytes > journal.MaxBytes { // the call will fail for that
		child.Result, child.Error = nil, ""
	}
	if u.children == nil {
		u.children = map[int]journal.Child{}
	}
	u.children[index] = child
}

// Finish ends the journal's wait, if the ticket and its records do. verdict is set if the job's end is decided.
//
// Such a job keeps what it knows of its children. It takes no signal, which may be meant for the next with its id,
// unless it is about to become a dead letter. Its replay would then take a signal that came in time for a timeout.
func (u *Update) Finish(ticket *wire.Ticket, now time.Time, verdict string) {
	j := u.Journal
	if verdict != "" {
		defer u.ShowChildren()
		if cannotBeReplayed := wire.Cancels(verdict) || wire.Skips(verdict); cannotBeReplayed || !j.EndedAt.IsZero() {
			u.signal = nil
		}
	}
	j.MayRepeat = j.MayRepeat || ticket.Has(wire.AfterLapse)
	wasTaken := u.signal != nil && slices.ContainsFunc(j.Steps, func(s journal.Step) bool {
		return s.Signal == u.signal.Signal && s.SignalID == u.signal.SignalID
	})
	switch pending := j.Pending(); {
	case pending == nil:
	case pending.Type == journal.Sleep && (!now.Before(pending.Until) || ticket.Has(wire.Hurried)):
		u.resolve(pending, journal.Succeeded, now)
	case pending.Type == journal.Signal && u.signal != nil && !wasTaken && u.signal.Signal == pending.Signal:
		pending.SignalID, pending.Result, pending.SignalSeal = u.signal.SignalID, u.signal.Result, u.signal.SignalSeal
		wasTaken = true
		u.resolve(pending, journal.Succeeded, now)
	case pending.Type == journal.Signal && ticket.Has(wire.TimedOut):
		u.resolve(pending, journal.TimedOut, now)
	case pending.Type == journal.Call:
		u.finishCall(pending, now)
	}
	if !wasTaken {
		u.Tombstone = nil
	}
}

func (u *Update) resolve(step *journal.Step, state journal.State, now time.Time) {
	step.State, step.EndedAt = state, now.UTC()
	u.Resolved = new(*step)
}

// finishCall takes the children's ends only once it has all, since the home keeps and counts them until then.
func (u *Update) finishCall(call *journal.Step, now time.Time) {
	isWhole := true
	for i := range call.Children {
		if _, hasEnded := u.children[i]; hasEnded {
			call.Children[i].Record = nil
		} else if call.Children[i].State == journal.Waiting {
			isWhole = false
		}
	}
	if !isWhole {
		return
	}
	u.ShowChildren()
	if bytes := max(u.Journal.Bytes(), u.childBytes); bytes > journal.MaxBytes {
		for i, c := range call.Children {
			call.Children[i] = journal.Child{ID: c.ID, State: c.State}
		}
		call.Refused = true
		call.Error = fmt.Sprintf("with its children's results the job's steps have %d bytes, over the limit of %d; keep large data elsewhere", bytes, journal.MaxBytes)
	} else {
		call.Error = call.DescribeFailures()
	}
	if call.Error != "" {
		u.resolve(call, journal.Failed, now)
		return
	}
	u.resolve(call, journal.Succeeded, now)
}

// ShowChildren puts the children's ends in the journal's pending call. Those that are chains keep the id of their first link.
func (u *Update) ShowChildren() {
	call := u.Journal.Pending()
	for index, end := range u.children {
		if call != nil && index < len(call.Children) {
			started := &call.Children[index]
			if end.State != journal.Succeeded {
				end.MustStartOver = end.MustStartOver || end.ID != started.ID // or the links before it would run again
			}
			end.ID = started.ID
			*started = end
		}
	}
}
