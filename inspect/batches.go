package inspect

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/wait"
)

const (
	// A batch without a callback is abandoned once no member has ended for abandonedAfter,
	// and one with a callback is worth a warning after stillAfter.
	abandonedAfter = 10 * time.Minute
	stillAfter     = 24 * time.Hour
)

// ErrUnknownBatch means that no member of a batch has ended and no worker has fetched its
// callback, or that it was done over a week ago.
var ErrUnknownBatch = errors.New("the batch is not known")

// BatchState is where a batch is in its life.
type BatchState string

// The states of a batch.
const (
	BatchOpen      BatchState = "open"      // its callback is yet to be sent or fetched, so its size is unknown
	BatchRunning   BatchState = "running"   // its callback waits for members
	BatchDone      BatchState = "done"      // its callback has been let through
	BatchAbandoned BatchState = "abandoned" // its callback has not come, or was cancelled
)

// BatchStatus is a batch's progress. Its counts are the members that have ended so far.
type BatchStatus struct {
	shareq.Batch
	State     BatchState
	Size      int // -1 unless it is running or done
	UpdatedAt time.Time
}

// Ended returns how many members have ended.
func (s BatchStatus) Ended() int { return s.Succeeded + s.Dead + s.Cancelled + s.Skipped }

// Batch returns a batch's progress, or an error that matches [ErrUnknownBatch]. The first call
// reads all that is at the gates, and later ones only what is new.
func (in *Inspector) Batch(ctx context.Context, id string) (found BatchStatus, err error) {
	id = strings.TrimSpace(id)
	err = in.eachBatch(ctx, func(s BatchStatus) {
		if s.ID == id {
			found = s
		}
	})
	if err == nil && found.State == "" {
		err = fmt.Errorf("batch %.80q: %w; a worker has yet to come to it, or it was done over a week ago", id, ErrUnknownBatch)
	}
	return found, err
}

// Batches returns a page of the batches, the last updated first, and the cursor of the next, or "".
func (in *Inspector) Batches(ctx context.Context, page Page) (batches []BatchStatus, next string, err error) {
	opened, err := page.open("batches")
	if err != nil {
		return nil, "", err
	}
	first := firstItems[BatchStatus]{limit: opened.limit, after: opened.from.After}
	err = in.eachBatch(ctx, func(s BatchStatus) {
		first.add(sortKey{Micros: -s.UpdatedAt.UnixMicro(), Name: s.ID}, func() BatchStatus { return s })
	})
	if err != nil {
		return nil, "", err
	}
	batches, next = first.page(opened.from)
	return batches, next, nil
}

func (in *Inspector) eachBatch(ctx context.Context, visit func(BatchStatus)) error {
	if in.cfg.DisableTimers {
		return errors.New("workers without timers have no batches")
	}
	// This is read first, since a callback that leaves the backlog is at its gate by then.
	_, oldest, err := in.measureBacklog(ctx, in.names.Group, in.names.Queue, new(Stats))
	if err != nil {
		return err
	}
	return in.readGates(ctx, func() error {
		return in.gates.EachBatch(ctx, func(b wait.BatchSummary) {
			s := BatchStatus{Batch: shareq.Batch(b.Batch), State: BatchOpen, Size: b.Size, UpdatedAt: b.LastAt}
			switch {
			case b.Done:
				s.State = BatchDone
			case b.Size >= 0:
				s.State = BatchRunning
			case oldest >= 0 && time.Since(b.LastAt) > abandonedAfter+oldest: // or else its callback may be in the backlog
				s.State = BatchAbandoned
			}
			visit(s)
		})
	})
}

func (in *Inspector) examineBatches(ctx context.Context, r *report) {
	const resend = "`shareq batch list` shows all; send such a batch again under its id"
	var abandoned, still []string
	r.fail(in.eachBatch(ctx, func(s BatchStatus) {
		if s.State == BatchAbandoned {
			abandoned = append(abandoned, s.ID)
		} else if s.State == BatchRunning && time.Since(s.UpdatedAt) > stillAfter {
			still = append(still, s.ID)
		}
	}))
	if len(abandoned) > 0 {
		r.add(SeverityWarning, fmt.Sprintf("%d batches, such as %q, have no callback, as when their sender has died", len(abandoned), abandoned[0]), resend, nil)
	}
	if len(still) > 0 {
		r.add(SeverityWarning, fmt.Sprintf("no member of %d batches, such as %q, has ended for a day; theirs are delayed or backing off, or were removed from outside", len(still), still[0]), resend+" if members are gone", nil)
	}
}
