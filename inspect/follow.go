package inspect

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/control"
	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/partlog"
	"github.com/shareq-go/shareq/internal/status"
	"github.com/shareq-go/shareq/internal/tail"
	"github.com/shareq-go/shareq/internal/wire"
)

var errNoControl = errors.New("workers without timers have no control topic, so their jobs cannot be cancelled, paused or listed as running")

// followed is the partitions that an inspector follows, each from its first use until Close.
type followed struct {
	follower *tail.Follower
	view     control.View

	mu       sync.Mutex
	orders   *tail.Tail
	statuses map[int32]*statusTail
}

type statusTail struct {
	*tail.Tail
	partition int32
	index     status.Index
}

// readOrders returns a view that has every order which was confirmed before the call.
func (in *Inspector) readOrders(ctx context.Context, needed ...kmsg.ACLOperation) (*control.View, error) {
	if in.cfg.DisableTimers {
		return nil, errNoControl
	}
	if _, err := admin.CheckTopic(ctx, in.client, in.names.Control, append(needed, kmsg.ACLOperationRead)...); err != nil {
		return nil, err
	}
	f := &in.followed
	f.mu.Lock()
	if f.orders == nil {
		f.orders = f.follower.Follow(in.names.Control, control.Orders, &f.view)
	}
	orders := f.orders
	f.mu.Unlock()
	return &f.view, admin.RideOut(ctx, func() error { return orders.Sync(ctx, in.client) })
}

// readOrdersIfAny returns an empty view of a queue without a control topic.
func (in *Inspector) readOrdersIfAny(ctx context.Context) (*control.View, error) {
	view, err := in.readOrders(ctx)
	if errors.Is(err, errNoControl) || admin.Missing(err) {
		return new(control.View), nil
	}
	return view, err
}

// readStatuses returns the tail that has a job's status, up to date; nil if there is no topic. The orders must have been read.
func (in *Inspector) readStatuses(ctx context.Context, id string) (*statusTail, error) {
	if in.cfg.DisableTimers {
		return nil, nil
	}
	partitions, err := admin.CheckTopic(ctx, in.client, in.names.Status, kmsg.ACLOperationRead)
	if admin.Missing(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	topicID, err := kafkalog.TopicID(ctx, in.client, wire.Position{Topic: in.names.Status})
	if err != nil {
		return nil, err
	}
	f := &in.followed
	partition := partlog.PartitionOf([]byte(id), cmp.Or(f.view.Spread(topicID), partitions))
	f.mu.Lock()
	t := f.statuses[partition]
	if t == nil {
		t = &statusTail{partition: partition}
		t.Tail = f.follower.Follow(in.names.Status, partition, &t.index)
		f.statuses[partition] = t
	}
	f.mu.Unlock()
	return t, admin.RideOut(ctx, func() error { return t.Sync(ctx, in.client) })
}

// readStatus returns nil if the tail has none of that job.
func (in *Inspector) readStatus(ctx context.Context, t *statusTail, id string) (*status.Record, error) {
	if t == nil {
		return nil, nil
	}
	var raw *kgo.Record
	for tried := int64(-1); raw == nil; {
		offset, _, found := t.index.Find(id, time.Now())
		if !found || offset == tried {
			return nil, nil
		}
		var err error
		raw, err = kafkalog.At(ctx, in.client, wire.Position{Topic: in.names.Status, Partition: t.partition, Offset: offset})
		if errors.Is(err, kafkalog.ErrGone) { // to retention, or for a newer record
			tried, err = offset, t.Sync(ctx, in.client)
		}
		if err != nil {
			return nil, err
		}
	}
	record, err := status.Decode(raw)
	if err != nil || record.ID != id {
		return nil, err
	}
	return &record, nil
}
