package inspect

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/control"
	"github.com/shareq-go/shareq/internal/kafkalog"
)

// ErrNotPaused means that [Inspector.Resume] found no pause of that very match.
var ErrNotPaused = errors.New("there is no such pause")

// Pause is a pause that is in force.
type Pause struct {
	Match Match
	Since time.Time
}

// Cancel ends the matching jobs that were enqueued before the call, wherever they are, and
// none that is enqueued or replayed after it returns. It does not say whether there are any.
//
// A worker hears of it within moments, and from then on starts no such job. One that is
// running has its context ended with [shareq.ErrCancelled], and may still succeed.
// Cancel fails while 100,000 earlier ones of other matches may still cover a job.
func (in *Inspector) Cancel(ctx context.Context, match Match) error {
	stored, view, err := in.prepareOrder(ctx, match)
	if err != nil {
		return err
	}
	if _, marked, _ := view.Has(stored); !marked && !match.All && view.Counts().Marks >= control.MaxMarks {
		return admin.Remedy(nil, fmt.Sprintf("%d cancellations may still cover a job, which is the limit", control.MaxMarks),
			"let the workers finish the backlog, which frees them; one cancellation by kind or header can stand for many by id")
	}
	groups := in.names.ShareGroups()
	ends := make([]kafkalog.Ends, len(groups))
	var reads errgroup.Group
	for i, group := range groups {
		reads.Go(func() error {
			err := admin.RideOut(ctx, func() (err error) {
				ends[i], err = kafkalog.ReadEnds(ctx, in.client, group.Topic)
				return err
			})
			return admin.MissingACL(err, "Describe", "topic", group.Topic)
		})
	}
	if err := reads.Wait(); err != nil {
		return err
	}
	return in.orders.Write(ctx, control.Orders, control.Cancel(stored, ends, time.Now()))
}

// Pause starts none of the matching jobs until [Inspector.Resume], and lets running ones
// finish. It costs them no attempt, and keeps no other job waiting.
//
// With All, workers stop fetching and firing timers. They copy the backlog on before retention
// would remove it, so keep one running. Any other pause keeps its jobs in the timers topic, for any time.
// There may be 1,000 pauses, and to repeat one changes nothing.
func (in *Inspector) Pause(ctx context.Context, match Match) error {
	stored, view, err := in.prepareOrder(ctx, match)
	if err != nil {
		return err
	}
	if _, _, paused := view.Has(stored); paused {
		return nil
	}
	if !match.All && view.Counts().Pauses >= control.MaxPauses {
		return admin.Remedy(nil, fmt.Sprintf("there are %d pauses, which is the limit", control.MaxPauses), "resume some")
	}
	return in.orders.Write(ctx, control.Orders, control.Pause(stored, time.Now()))
}

// Resume ends the pause that was made with the same match, and no other. If there is none,
// the error matches [ErrNotPaused].
func (in *Inspector) Resume(ctx context.Context, match Match) error {
	stored, err := match.stored()
	if err != nil {
		return err
	}
	view, err := in.readOrders(ctx, kmsg.ACLOperationWrite)
	if err != nil {
		return err
	}
	if _, _, paused := view.Has(stored); !paused {
		return fmt.Errorf("resume %v: %w", match, ErrNotPaused)
	}
	return in.orders.Write(ctx, control.Orders, control.Resume(stored))
}

// Pauses returns the pauses that are in force, newest first.
func (in *Inspector) Pauses(ctx context.Context) ([]Pause, error) {
	view, err := in.readOrders(ctx)
	if errors.Is(err, errNoControl) || admin.Missing(err) {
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

func (in *Inspector) prepareOrder(ctx context.Context, match Match) (control.Match, *control.View, error) {
	stored, err := match.stored()
	if err != nil {
		return stored, nil, err
	}
	view, err := in.readOrders(ctx, kmsg.ACLOperationWrite)
	if err != nil {
		return stored, nil, err
	}
	if known, _, _ := view.Has(stored); !known && !match.All && view.Counts().Shapes >= control.MaxShapes {
		return stored, nil, admin.Remedy(nil, fmt.Sprintf("cancellations and pauses name %d different sets of fields, which is the limit", control.MaxShapes),
			"match by a set of id, kind and header names that is in use, or resume a pause")
	}
	return stored, view, nil
}

func (in *Inspector) examineOrders(ctx context.Context, r *report, view *control.View) {
	for _, p := range view.Pauses() {
		r.add(SeverityWarning, fmt.Sprintf("%v have been paused for %v", matchOf(p.Match), time.Since(p.Since).Round(time.Second)), "`shareq resume` with the same match ends that", nil)
	}
	counts := view.Counts()
	if counts.Marks > control.MaxMarks/2 {
		r.add(SeverityWarning, fmt.Sprintf("%d cancellations may still cover a job, and the limit is %d", counts.Marks, control.MaxMarks), "let the workers finish the backlog", nil)
	}
	if counts.Marks+counts.Pauses == 0 {
		return
	}
	if roll, err := in.Workers(ctx); !admin.Denied(err) && !r.fail(err) && roll.Silent > 0 {
		r.add(SeverityWarning, fmt.Sprintf("%d of the group's workers do not answer, so jobs that they have started may not have heard of a cancellation", roll.Silent),
			"look at their logs; one that has died leaves the group within a minute", nil)
	}
}
