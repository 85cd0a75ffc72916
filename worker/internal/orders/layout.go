package orders

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/control"
	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/rule"
)

// Layout is how many partitions keys are spread over.
type Layout struct{ Gates, Statuses int }

// AgreeOnLayout returns what the first worker has stored, or stores it. It fails if the queue has been read in
// order and is not to be now. The group's offsets say so too, but they expire when no worker runs for a week.
func (o *Orders) AgreeOnLayout(ctx context.Context) (Layout, error) {
	names := o.cfg.Names
	ids, partitions := map[string]string{}, map[string]int{}
	for _, topic := range []string{names.Queue, names.Gates, names.Status} {
		if _, err := admin.RequireTopic(ctx, o.cfg.Client, topic); err != nil {
			return Layout{}, err
		}
		err := admin.RideOut(ctx, func() (err error) {
			ids[topic], partitions[topic], err = kafkalog.Describe(ctx, o.cfg.Client, topic)
			return err
		})
		if err != nil {
			return Layout{}, err
		}
	}

	var missing []*kgo.Record
	switch wasOrdered := o.IsOrdered(ids[names.Queue]); {
	case wasOrdered && !names.Ordered:
		return Layout{}, admin.WasOrdered(names)
	case names.Ordered && !wasOrdered:
		missing = append(missing, control.Ordered(ids[names.Queue]))
	}
	for _, topic := range []string{names.Gates, names.Status} {
		if o.Spread(ids[topic]) == 0 {
			missing = append(missing, control.Spread(ids[topic], partitions[topic]))
		}
	}
	if len(missing) > 0 {
		if err := o.writer.Write(ctx, control.Orders, missing...); err != nil {
			return Layout{}, err
		}
		if err := admin.RideOut(ctx, func() error { return o.Sync(ctx) }); err != nil { // another worker may have been first
			return Layout{}, err
		}
	}
	spread := func(topic string) int { return cmp.Or(o.Spread(ids[topic]), partitions[topic]) }
	return Layout{Gates: spread(names.Gates), Statuses: spread(names.Status)}, nil
}

// Declare stores the names of the worker's limits, for those who override them.
func (o *Orders) Declare(ctx context.Context, rules rule.Table) error {
	return o.writer.Write(ctx, control.Orders, o.Undeclared(rules)...)
}
