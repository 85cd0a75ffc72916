package observe

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/control"
	"github.com/shareq-go/shareq/internal/idle"
	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/tail"
)

const (
	answerPatience = 3 * time.Second
	answerPoll     = 20 * time.Millisecond
)

// ErrNoControl means that a queue has no orders, since its workers have no timers.
var ErrNoControl = errors.New("workers without timers have no control topic, so their jobs cannot be cancelled, paused or listed as running")

// Orders is the control topic, which is followed from its first use.
type Orders struct {
	queue  *Queue
	writer *control.Writer
	view   control.View

	following sync.Once
	tail      *tail.Tail
}

// Read returns a view that has every order which was confirmed before the call. It checks the ACLs that are needed beside Read.
func (o *Orders) Read(ctx context.Context, needed ...kmsg.ACLOperation) (*control.View, error) {
	q := o.queue
	if q.Config.DisableTimers {
		return nil, ErrNoControl
	}
	if _, err := admin.CheckTopic(ctx, q.Client, q.Names.Control, append(needed, kmsg.ACLOperationRead)...); err != nil {
		return nil, err
	}
	o.following.Do(func() { o.tail = q.Follower.Follow(q.Names.Control, control.Orders, &o.view) })
	return &o.view, admin.RideOut(ctx, func() error { return o.tail.Sync(ctx, q.Client) })
}

// ReadIfAny returns an empty view of a queue without a control topic.
func (o *Orders) ReadIfAny(ctx context.Context) (*control.View, error) {
	view, err := o.Read(ctx)
	if errors.Is(err, ErrNoControl) || admin.Missing(err) {
		return new(control.View), nil
	}
	return view, err
}

// Write returns when all replicas have the orders.
func (o *Orders) Write(ctx context.Context, orders ...*kgo.Record) error {
	return o.writer.Write(ctx, control.Orders, orders...)
}

// Spread returns how many of a topic's partitions its keys are spread over. If nobody has stored that yet, it does.
func (o *Orders) Spread(ctx context.Context, topic string) (int, error) {
	var topicID string
	var partitions int
	view, err := o.Read(ctx)
	if err == nil {
		err = admin.RideOut(ctx, func() (err error) {
			topicID, partitions, err = kafkalog.Describe(ctx, o.queue.Client, topic)
			return err
		})
	}
	if err == nil && view.Spread(topicID) == 0 {
		if err = o.Write(ctx, control.Spread(topicID, partitions)); err == nil {
			_, err = o.Read(ctx) // another may have been first
		}
	}
	return cmp.Or(o.view.Spread(topicID), partitions), err
}

// RollCall is the workers' answers.
type RollCall struct {
	Reports []control.Report // in no order
	Silent  int              // workers that gave none
}

// IsWhole reports whether the answers name every job that is running.
func (r *RollCall) IsWhole() bool {
	return r.Silent == 0 && !slices.ContainsFunc(r.Reports, func(report control.Report) bool { return len(report.Jobs) < report.Running })
}

// CallRoll asks the workers what they are running. Each that answers has read all orders made before.
func (o *Orders) CallRoll(ctx context.Context) (RollCall, error) {
	q := o.queue
	view, err := o.Read(ctx, kmsg.ACLOperationWrite)
	if err != nil {
		return RollCall{}, err
	}
	workers, err := q.Workers(ctx)
	if err != nil || workers == 0 {
		return RollCall{}, err
	}
	unread, before := kafkalog.Span{Partition: control.Reports}, view.Progress().End
	if unread.Start, err = kafkalog.End(ctx, q.Client, q.Names.Control, control.Reports); err != nil {
		return RollCall{}, err
	}
	if err := o.Write(ctx, control.RollCall()); err != nil {
		return RollCall{}, err
	}
	reports := map[string]control.Report{}
	for deadline := time.Now().Add(answerPatience); len(reports) < workers && time.Now().Before(deadline); unread.Start = unread.End {
		if !idle.Sleep(ctx, answerPoll) {
			return RollCall{}, ctx.Err()
		}
		if unread.End, err = kafkalog.End(ctx, q.Client, q.Names.Control, control.Reports); err != nil {
			return RollCall{}, err
		}
		for record, err := range kafkalog.Read(ctx, q.Client, q.Names.Control, unread) {
			if err != nil {
				return RollCall{}, err
			}
			if report, ok := control.ParseReport(record); ok && report.RollCall > before {
				reports[report.Worker] = report
			}
		}
	}
	return RollCall{Reports: slices.Collect(maps.Values(reports)), Silent: max(workers-len(reports), 0)}, nil
}
