package shareq

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/produce"
	"github.com/shareq-go/shareq/internal/sealing"
	"github.com/shareq-go/shareq/internal/wire"
)

// ErrEnqueueUnconfirmed means that an enqueue ended before Kafka answered, so the job
// may or may not run. Enqueue it again with the same [ID] if a handler can tell.
var ErrEnqueueUnconfirmed = errors.New("the job may or may not have been enqueued")

// Queue is the topic that jobs are enqueued to. It is safe for concurrent use. If the
// topic is deleted and created again, it goes on with the new one, unless its client is transactional.
type Queue struct {
	client *kgo.Client
	sender *produce.Sender
	name   string
	ids    *idSource
	hooks  []EnqueueHook
	keys   *sealing.Keyring // nil unless it seals

	parentTenant string // set only in one that builds the children of a job with steps
}

// A QueueOption configures [NewQueue].
type QueueOption func(*queueOptions)

type queueOptions struct {
	hooks []EnqueueHook
	keys  *sealing.Keyring
	err   error
}

// An EnqueueHook sees each record before it is sent, and may add headers. The
// function that it returns, if not nil, is called with the result. That function
// must not touch the record, which may still be on its way.
type EnqueueHook func(ctx context.Context, record *kgo.Record) (done func(error))

// WithEnqueueHook adds a hook. Hooks run in the order in which they were added.
func WithEnqueueHook(hook EnqueueHook) QueueOption {
	return func(o *queueOptions) { o.hooks = append(o.hooks, hook) }
}

// NewQueue returns the queue whose topic is name. The client stays the caller's
// to close. One that does not wait for all replicas is refused, because a job
// that it called enqueued could vanish with a broker.
func NewQueue(client *kgo.Client, name string, opts ...QueueOption) (*Queue, error) {
	name = strings.TrimSpace(name)
	if err := wire.CheckTopicName(name); err != nil {
		return nil, fmt.Errorf("shareq: queue: %w", err)
	}
	switch {
	case client == nil:
		return nil, errors.New("shareq: the Kafka client is nil")
	case client.OptValue(kgo.RequiredAcks) != kgo.AllISRAcks():
		return nil, errors.New("shareq: the Kafka client does not wait for all replicas; use kgo.RequiredAcks(kgo.AllISRAcks()), the default")
	case client.OptValue(kgo.DefaultProduceTopicAlways) == true:
		return nil, errors.New("shareq: the Kafka client sends every record to its default topic; remove kgo.DefaultProduceTopicAlways")
	case client.OptValue(kgo.StreamingCompression) == true && client.OptValue(kgo.MaxDecompressBatchBytes).(int) > wire.MaxBatchBytes:
		return nil, fmt.Errorf("shareq: with kgo.StreamingCompression the Kafka client can write a batch that workers cannot read; "+
			"add kgo.MaxDecompressBatchBytes(%d << 20)", wire.MaxBatchBytes>>20)
	}
	var o queueOptions
	for _, opt := range opts {
		opt(&o)
	}
	if o.err != nil {
		return nil, o.err
	}
	return &Queue{client: client, sender: produce.NewSender(client), name: name, hooks: o.hooks, keys: o.keys, ids: newIDSource()}, nil
}

// Name returns the queue's topic.
func (q *Queue) Name() string { return q.name }

// runHooks returns a function that gives the hooks the record's result.
func (q *Queue) runHooks(ctx context.Context, record *kgo.Record) func(error) {
	if len(q.hooks) == 0 {
		return func(error) {}
	}
	// The jobs of one call share their headers' bytes, and a hook may change or add any.
	record.Key, _, record.Headers = wire.Clone(record.Key, nil, record.Headers)
	var waiting []func(error)
	for _, hook := range q.hooks {
		if done := hook(ctx, record); done != nil {
			waiting = append(waiting, done)
		}
	}
	record.Key, record.Value, record.Headers = wire.Clone(record.Key, record.Value, record.Headers)
	return func(err error) {
		for _, done := range slices.Backward(waiting) {
			done(err)
		}
	}
}

// send returns an error for each record, when Kafka has answered or ctx ends.
func (q *Queue) send(ctx context.Context, records []*kgo.Record) []error {
	if err := ctx.Err(); err != nil {
		return slices.Repeat([]error{q.explain(err)}, len(records))
	}
	// kgo outwaits the context once a request is on the wire.
	answered := make(chan []error, 1)
	go func() {
		growStack()
		answered <- q.produce(ctx, records)
	}()
	select {
	case errs := <-answered:
		return errs
	case <-ctx.Done():
		return slices.Repeat([]error{q.explain(fmt.Errorf("%w: %w", ErrEnqueueUnconfirmed, ctx.Err()))}, len(records))
	}
}

// growStack gives a new goroutine the stack that kgo's Produce needs. Growing it deep
// inside that call costs a fifth of an enqueue, partly under a partition's lock.
//
//go:noinline
func growStack() {
	var frame [5 << 10]byte
	runtime.KeepAlive(&frame)
}

func (q *Queue) produce(ctx context.Context, records []*kgo.Record) []error {
	failed := map[*kgo.Record]error{}
	for pending := records; len(pending) > 0; {
		results := q.sender.Send(ctx, pending...)
		pending = nil
		for _, result := range results {
			switch cancelled := errors.Is(result.Err, context.Canceled) || errors.Is(result.Err, context.DeadlineExceeded); {
			case result.Err == nil:
			case cancelled && ctx.Err() == nil && q.client.Context().Err() == nil:
				// When one record's context ends, kgo fails all that wait behind it.
				pending = append(pending, result.Record)
			case cancelled || errors.Is(result.Err, kgo.ErrRecordTimeout) || errors.Is(result.Err, kgo.ErrClientClosed):
				failed[result.Record] = q.explain(fmt.Errorf("%w: %w", ErrEnqueueUnconfirmed, result.Err))
			default:
				failed[result.Record] = q.explain(result.Err)
			}
		}
	}
	errs := make([]error, len(records))
	for i, record := range records {
		errs[i] = failed[record]
	}
	if len(records) > 0 && errs[0] == nil {
		q.ids.noteConfirmed(records[0])
	}
	return errs
}

// checkSize returns the error that the client would give a record for its size.
func (q *Queue) checkSize(record *kgo.Record) error {
	if err := q.sender.CheckClientLimit(record); err != nil {
		return q.explain(err)
	}
	return nil
}

func (q *Queue) explain(err error) error {
	return fmt.Errorf("shareq: enqueue to %q: %w", q.name, withRemedy(err, q.name, "Write"))
}
