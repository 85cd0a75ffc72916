package letters

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/time/rate"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/jobview"
	"github.com/shareq-go/shareq/internal/journal"
	"github.com/shareq-go/shareq/internal/produce"
	"github.com/shareq-go/shareq/internal/status"
	"github.com/shareq-go/shareq/internal/wire"
)

// Replay is a change that runs letters' jobs again.
type Replay struct {
	Change
	Target    string  // the retry topic, or the queue's
	ToQueue   bool    // it is the latter
	PerSecond float64 // 0 for no limit
	StartOver bool    // a job with steps gets no journal

	// TooLarge counts the jobs that the target has refused even alone. They stay pending.
	TooLarge int
	// LeftToParent is the first child that stays pending because its parent does, and LeftToParents counts all such.
	LeftToParent  struct{ Child, Parent string }
	LeftToParents int

	parents jobview.Set[string] // of the selected letters
	callers map[family]caller
}

// IsReplayable reports whether a letter's payload is at hand, and within the limits.
func (l *Letter) IsReplayable() bool {
	return !l.Pointer && wire.CheckLimits(l.Key, l.Value, l.Headers) == nil
}

// resumed returns the journal with which a letter's job can go on, or why it must start over.
func (l *Letter) resumed(toQueue bool) (*journal.Journal, error) {
	steps, err := journal.Parse(l.Journal)
	switch {
	case err != nil:
		return steps, err
	case toQueue && len(steps.Steps) > 0:
		return steps, errors.New("a replay to the queue drops its steps")
	}
	return steps, steps.Resume(journal.DeathFor(l.Reason))
}

// Admit returns why a letter's job cannot resume, or else notes the children that its replay will call again. Each
// selected letter must have come here before [Snapshot.Replay].
func (r *Replay) Admit(l *Letter) error {
	if f, isChild := familyOf(l); isChild {
		if r.parents == nil {
			r.parents = jobview.Set[string]{}
		}
		r.parents[f.parent] = true
	}
	if l.Journal == "" {
		return nil
	}
	if _, err := l.resumed(r.ToQueue); err != nil && !r.StartOver {
		return err
	}
	r.noteCaller(l, replayedCaller, r.StartOver)
	return nil
}

// recordFor returns nil for a child that its parent's replay starts.
func (r *Replay) recordFor(l *Letter, history status.History) *kgo.Record {
	if r.callerOf(l) != noCaller {
		return nil
	}
	job := jobOf(l)
	if steps, _ := l.resumed(r.ToQueue); l.Journal != "" && r.StartOver { // the letter was not selected if it cannot resume
		job.Checkpoint = ""
	} else if l.Journal != "" {
		job.Journal = steps.String()
	}
	return revive(l, job, history, r.Target, r.ToQueue)
}

// Replay replays each selected letter once, those that were replayed before too.
func (v *Snapshot) Replay(ctx context.Context, r *Replay) error {
	if err := v.prepareChange(ctx); err != nil {
		return err
	}
	if err := v.findCallers(ctx, r); err != nil {
		return err
	}
	filter := *r.Filter
	if filter.States[status.Replayed] {
		if err := v.reopen(ctx, filter); err != nil {
			return err
		}
	}
	filter.States = pending.States
	most, limiter := batchJobs, rate.NewLimiter(rate.Inf, 0)
	if r.PerSecond > 0 {
		most = int(min(math.Ceil(r.PerSecond/4), batchJobs))
		limiter = rate.NewLimiter(rate.Limit(r.PerSecond), most)
	}
	take := func(l *Letter) taken {
		t := taken{at: l.Position, status: l.statusAfter(status.Replayed, r.By, time.Now())}
		t.replay = r.recordFor(l, t.status.History)
		if t.stays = r.callerOf(l) == pendingCaller; t.stays {
			r.leaveToParent(l)
		}
		return t
	}
	for _, box := range v.boxes {
		err := v.inBatches(ctx, box, &filter, most, take, func(batch []taken) error {
			if batch = slices.DeleteFunc(batch, func(t taken) bool { return t.stays }); len(batch) == 0 {
				return nil
			}
			if err := limiter.WaitN(ctx, len(batch)); err != nil {
				return err
			}
			return r.write(ctx, box, batch)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *Replay) leaveToParent(l *Letter) {
	if r.LeftToParents == 0 {
		r.LeftToParent.Child, r.LeftToParent.Parent = strings.Clone(l.ID), strings.Clone(l.Parent.ID)
	}
	r.LeftToParents++
}

// reopen makes the replayed letters pending, so that an interrupted replay of them can go on like any other.
func (v *Snapshot) reopen(ctx context.Context, filter jobview.Filter) error {
	filter.States = jobview.Set[status.State]{status.Replayed: true}
	for _, box := range v.boxes {
		mark := marker{ledger: box.ledger, event: eventReopened}
		err := v.each(ctx, box, &filter, func(l *Letter) error { return mark.add(ctx, l.Position.Partition, l.Position.Offset) })
		if err != nil {
			return err
		}
		if err := mark.flush(ctx); err != nil {
			return err
		}
	}
	return nil
}

// write sends those of a batch that are still pending. The statuses come last, since a view goes by the ledger if they are missing.
func (r *Replay) write(ctx context.Context, box *mailbox, batch []taken) error {
	l := box.ledger
	claim, writeBy, err := l.claim(ctx, r.Target, offsetsOf(batch))
	if err != nil {
		return err
	}
	batch = box.stillWanted(batch, pending)
	records := make([]*kgo.Record, 0, len(batch))
	for _, t := range batch {
		if t.replay != nil {
			records = append(records, t.replay)
		}
	}
	writeCtx, cancel := context.WithDeadline(context.WithoutCancel(ctx), writeBy)
	defer cancel()
	refused := map[*kgo.Record]bool{}
	for _, result := range produce.NewSender(l.queue.Client).Send(writeCtx, records...) {
		if produce.TooLarge(result.Err) {
			refused[result.Record] = true
		} else if result.Err != nil { // the claim stays open, since some may have arrived all the same
			return fmt.Errorf("write to topic %q: %w", r.Target, result.Err)
		}
	}
	batch = slices.DeleteFunc(batch, func(t taken) bool { return refused[t.replay] })
	r.TooLarge += len(refused)
	r.Done(len(batch))
	if err := l.release(ctx, claim, offsetsOf(batch)); err != nil {
		return err
	}
	return r.writeStatuses(ctx, batch)
}

// jobOf returns a letter's job without its headers. It shares no memory with the letter, which would keep a whole fetch alive.
func jobOf(letter *Letter) wire.Job {
	job := wire.Job{
		Key: bytes.Clone(letter.Key), Value: bytes.Clone(letter.Value),
		EnqueuedAt: letter.EnqueuedAt, Source: letter.Source, TopicID: letter.TopicID,
		Checkpoint: string(jobview.Checkpoint(letter.Copy())),
	}
	if letter.Parent != nil { // so that it can still set a result; a parent that has gone on takes no notice
		job.Parent = new(*letter.Parent)
	}
	return job
}

// revive returns the record that runs a letter's job again.
func revive(letter *Letter, job wire.Job, history status.History, target string, toQueue bool) *kgo.Record {
	for _, h := range letter.Headers {
		switch name := strings.ToLower(strings.TrimSpace(h.Key)); {
		case name == wire.HeaderDeadline, name == wire.HeaderReplayOf, name == wire.HeaderOrigin: // a job that resumes has its origin in its journal
			continue
		case name == wire.HeaderAt && neverRan(letter):
			job.Due, _ = wire.ParseTime(h.Value) // a bad time makes the job malformed again
		case toQueue && (name == wire.HeaderAt || name == wire.HeaderID || name == wire.HeaderTopicID):
			continue
		}
		job.Headers = append(job.Headers, cloneHeader(h))
	}
	if now := time.Now(); job.Due.Before(now) {
		job.Due = now // from when its wait is measured
	}
	next := wire.Copy{Job: job, History: history.String()}
	for _, h := range letter.Unknown {
		next.Unknown = append(next.Unknown, cloneHeader(h))
	}
	record := next.Record(target)
	if toQueue {
		// The whole trailer goes: it is one group's state, and here would pass for the job's own headers.
		record.Headers = append(slices.Clip(job.Headers), kgo.RecordHeader{Key: wire.HeaderID, Value: []byte(letter.ID)})
		if letter.TopicID != "" {
			record.Headers = append(record.Headers, kgo.RecordHeader{Key: wire.HeaderTopicID, Value: []byte(letter.TopicID)})
		}
	}
	record.Headers = append(record.Headers, kgo.RecordHeader{Key: wire.HeaderReplayOf, Value: []byte(letter.Position.String())})
	return record
}

func cloneHeader(h kgo.RecordHeader) kgo.RecordHeader {
	return kgo.RecordHeader{Key: strings.Clone(h.Key), Value: bytes.Clone(h.Value)}
}

// neverRan reports whether a job's delay may still be ahead of it.
func neverRan(l *Letter) bool {
	reason := shareq.Reason(l.Reason)
	return l.Attempts == 0 || l.ByBroker || reason == shareq.ReasonWaitTooLong || reason == shareq.ReasonDeliveryLimit
}
