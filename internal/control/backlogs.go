package control

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/idle"
	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/topology"
	"github.com/shareq-go/shareq/internal/wait"
)

// Purpose says what a [BacklogWait] is for. Each has one stored wait.
type Purpose string

// The purposes. Their values are stored.
const (
	ForMarks   Purpose = "marks"   // to remove cancel marks
	ForGates   Purpose = "gates"   // to forget unique keys, debounced keys and batches
	ForSignals Purpose = "signals" // to let waits time out
)

// shortWait is the longest that a wait of the gates' owners goes unstored. Every owner has one
// every few seconds, and most are over at once.
const shortWait = 15 * time.Second

// BacklogWait waits for the jobs that are in a backlog at one moment to leave it. A backlog can
// outlast any worker, so how far the wait has come is kept in the control topic, where the next
// worker finds it. It is not safe for concurrent use.
type BacklogWait struct {
	Client  *kgo.Client
	Writer  *Writer
	Names   topology.Set
	View    *View
	Purpose Purpose

	Grace time.Duration // from the moment until the backlogs are first looked at
	Poll  time.Duration // between looks at the groups' progress

	finished time.Time // the moment of the last wait that has ended here
}

// waitState is how far a wait has come. It stays true whoever wrote it and however late it
// arrives, so workers that overwrite each other's lose only time.
type waitState struct {
	Since  time.Time `json:"since"`
	Orders int64     `json:"orders"` // the offset after the orders that had been read by then

	Stage int            `json:"stage"`           // how many of the stages are over
	Until *kafkalog.Ends `json:"until,omitempty"` // what the group must pass in this stage; nil before it has begun
}

// Await returns a moment such that every record that was in a backlog then has left it, and so has the
// copy that a worker makes of one that is near its delivery limit. That is the moment of the call,
// unless it has finished an earlier wait. The next call returns a later one.
func (w *BacklogWait) Await(ctx context.Context) (time.Time, error) {
	state, err := w.await(ctx)
	return state.Since, err
}

func (w *BacklogWait) await(ctx context.Context) (waitState, error) {
	state, found := w.stored()
	if !found {
		state = waitState{Since: time.Now().UTC(), Orders: w.View.Progress().End}
	}
	for {
		done, err := w.advance(ctx, &state)
		if err != nil {
			return waitState{}, err
		}
		if done {
			w.finished = state.Since
			return state, nil
		}
		if w.isWorthStoring(state) {
			// After a failure the next poll tries again. The wait itself needs no write.
			_ = w.Writer.Write(ctx, Orders, &kgo.Record{Key: w.key(), Value: encode(state)})
		}
		if !idle.Sleep(ctx, w.Poll) {
			return waitState{}, ctx.Err()
		}
	}
}

func (w *BacklogWait) key() []byte { return []byte(waitPrefix + w.Purpose) }

// stored passes over a wait that has ended here, or that a wrong clock has begun.
func (w *BacklogWait) stored() (waitState, bool) {
	state := w.View.storedWait(w.Purpose)
	return state, state.Since.After(w.finished) && !wait.IsAhead(state.Since, time.Now())
}

// isWorthStoring prefers the oldest of several workers' waits, which ends first.
func (w *BacklogWait) isWorthStoring(own waitState) bool {
	if w.Purpose != ForMarks && time.Since(own.Since) < shortWait {
		return false
	}
	stored, found := w.stored()
	if !found || !stored.Since.Equal(own.Since) {
		return !found || own.Since.Before(stored.Since)
	}
	return own.Stage > stored.Stage || (own.Until != nil && stored.Until == nil)
}

// advance goes through the stages that are over by now, and reports whether all are.
func (w *BacklogWait) advance(ctx context.Context, state *waitState) (done bool, err error) {
	if w.Grace > 0 && time.Since(state.Since) < w.Grace {
		return false, nil
	}
	groups := w.Names.ShareGroups()
	stages := slices.Concat(groups, groups[1:]) // the retry topic's copies go to the retry topic
	if w.Purpose == ForSignals {                // one that is a link, a child or in an ordered queue comes by the retry topic, and is not copied again
		stages = groups
	}
	for state.Stage = max(state.Stage, 0); state.Stage < len(stages); state.Stage++ {
		if passed, err := w.hasPassed(ctx, stages[state.Stage], state); err != nil || !passed {
			return false, err
		}
		state.Until = nil
	}
	return true, nil
}

// hasPassed begins a stage if need be, as it does again for a topic that was recreated.
func (w *BacklogWait) hasPassed(ctx context.Context, group topology.ShareGroup, state *waitState) (bool, error) {
	ends, err := kafkalog.ReadEnds(ctx, w.Client, group.Topic)
	if err != nil {
		return false, err
	}
	if state.Until == nil || state.Until.TopicID != ends.TopicID {
		state.Until = &ends
	}
	progress, err := admin.ReadProgress(ctx, w.Client, group.Name, group.Topic)
	if err != nil {
		return false, err
	}
	until := state.Until.Offsets
	behind := func(p admin.Progress) bool {
		return int(p.Partition) < len(until) && max(p.Start, p.Unsettled) < until[p.Partition] && p.Backlog() > 0
	}
	return !slices.ContainsFunc(progress, behind), nil
}
