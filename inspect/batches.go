package inspect

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/jobview"
	"github.com/shareq-go/shareq/internal/wait"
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
	limit, from, err := jobview.Page(page).Open("batches")
	if err != nil {
		return nil, "", err
	}
	first := jobview.First[BatchStatus]{Limit: limit + 1, After: from.After}
	err = in.eachBatch(ctx, func(s BatchStatus) {
		first.Add(jobview.Key{Micros: -s.UpdatedAt.UnixMicro(), Name: s.ID}, func() BatchStatus { return s })
	})
	if err != nil {
		return nil, "", err
	}
	if !first.IsFull() {
		return first.Items, "", nil
	}
	from.After = &first.Keys[limit-1]
	return first.Items[:limit], from.String(), nil
}

func (in *Inspector) eachBatch(ctx context.Context, visit func(BatchStatus)) error {
	return in.jobs.EachBatch(ctx, func(b wait.BatchSummary, isAbandoned bool) {
		s := BatchStatus{Batch: shareq.Batch(b.Batch), State: BatchOpen, Size: b.Size, UpdatedAt: b.LastAt}
		switch {
		case b.Done:
			s.State = BatchDone
		case b.Size >= 0:
			s.State = BatchRunning
		case isAbandoned:
			s.State = BatchAbandoned
		}
		visit(s)
	})
}
