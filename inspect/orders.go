package inspect

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/control"
	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/observe"
)

// ErrNotPaused means that [Inspector.Resume] found no pause of that very match.
var ErrNotPaused = errors.New("there is no such pause")

// Pause is a pause that is in force.
type Pause struct {
	Match Match
	Since time.Time
}

// Cancel ends the jobs of any of the matches that were enqueued before the call, wherever they are, and none that is
// enqueued or replayed after it returns. It does not say whether there are any: [Inspector.Jobs] tells what became of each.
//
// A worker hears of it within moments, and from then on starts no such job. One that is
// running has its context ended with [shareq.ErrCancelled], and may still succeed.
// Cancel fails, and changes nothing, if more than 100,000 matches would then have to be remembered. To repeat it does no harm.
func (in *Inspector) Cancel(ctx context.Context, matches ...Match) error {
	stored, view, err := in.prepareOrders(ctx, matches...)
	if err != nil {
		return err
	}
	added := 0
	for _, match := range stored {
		if marked, _ := view.Has(match); !marked && !match.All() {
			added++
		}
	}
	if marks := view.Counts().Marks; added > 0 && marks+added > control.MaxMarks {
		return admin.Remedy(nil, fmt.Sprintf("%d cancellations may still cover a job, and %d more would be past the limit of %d", marks, added, control.MaxMarks),
			"let the workers finish the backlog, which frees them; one cancellation by kind, tenant or header can stand for many by id")
	}
	groups := in.queue.Names.ShareGroups()
	ends := make([]kafkalog.Ends, len(groups))
	var reads errgroup.Group
	for i, group := range groups {
		reads.Go(func() error {
			err := admin.RideOut(ctx, func() (err error) {
				ends[i], err = kafkalog.ReadEnds(ctx, in.queue.Client, group.Topic)
				return err
			})
			return admin.MissingACL(err, "Describe", "topic", group.Topic)
		})
	}
	if err := reads.Wait(); err != nil {
		return err
	}
	by, now := userOf(ctx), time.Now()
	return in.queue.Orders.Write(ctx, convertAll(stored, func(match control.Match) *kgo.Record { return control.Cancel(match, ends, by, now) })...)
}

// Pause starts none of the matching jobs until [Inspector.Resume], and lets running ones
// finish. It costs them no attempt, and keeps no other job waiting.
//
// With All, workers stop fetching and firing timers. They copy the backlog on before retention
// would remove it, so keep one running. Any other pause keeps its jobs in the timers topic, for any time.
// There may be 1,000 pauses, and to repeat one changes nothing.
func (in *Inspector) Pause(ctx context.Context, match Match) error {
	stored, view, err := in.prepareOrders(ctx, match)
	if err != nil {
		return err
	}
	if _, paused := view.Has(stored[0]); paused {
		return nil
	}
	if !match.All && view.Counts().Pauses >= control.MaxPauses {
		return admin.Remedy(nil, fmt.Sprintf("there are %d pauses, which is the limit", control.MaxPauses), "resume some")
	}
	return in.queue.Orders.Write(ctx, control.Pause(stored[0], time.Now()))
}

// Resume ends the pause that was made with the same match, and no other. If there is none,
// the error matches [ErrNotPaused].
func (in *Inspector) Resume(ctx context.Context, match Match) error {
	stored, err := match.stored()
	if err != nil {
		return err
	}
	view, err := in.queue.Orders.Read(ctx, kmsg.ACLOperationWrite)
	if err != nil {
		return err
	}
	if _, paused := view.Has(stored); !paused {
		return fmt.Errorf("resume %v: %w", match, ErrNotPaused)
	}
	return in.queue.Orders.Write(ctx, control.Resume(stored))
}

// Pauses returns the pauses that are in force, newest first.
func (in *Inspector) Pauses(ctx context.Context) ([]Pause, error) {
	view, err := in.queue.Orders.Read(ctx)
	if errors.Is(err, observe.ErrNoControl) || admin.Missing(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	var pauses []Pause
	for _, p := range view.Pauses() {
		pauses = append(pauses, Pause{matchOf(p.Match), p.Since})
	}
	return pauses, nil
}

func (in *Inspector) prepareOrders(ctx context.Context, matches ...Match) (stored []control.Match, view *control.View, err error) {
	if len(matches) == 0 {
		return nil, nil, errors.New("there is no match; give one, with All to take every job")
	}
	for _, match := range matches {
		one, err := match.stored()
		if err != nil {
			return nil, nil, err
		}
		stored = append(stored, one)
	}
	if view, err = in.queue.Orders.Read(ctx, kmsg.ACLOperationWrite); err != nil {
		return nil, nil, err
	}
	if added := view.NewShapes(stored); added > 0 && view.Counts().Shapes+added > control.MaxShapes {
		return nil, nil, admin.Remedy(nil, fmt.Sprintf("cancellations and pauses may name %d different sets of fields, and this would be past that limit", control.MaxShapes),
			"match by a set of id, kind and header names that is in use, or resume a pause")
	}
	return stored, view, nil
}
