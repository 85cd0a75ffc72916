package intake

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/time/rate"

	"github.com/shareq-go/shareq/internal/idle"
	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/share"
	"github.com/shareq-go/shareq/internal/wire"
	"github.com/shareq-go/shareq/worker/internal/pool"
)

// openTransactionPoll is the time between looks at the transactions that have yet to end.
const openTransactionPoll = 200 * time.Millisecond

const lookUpTimeout = 15 * time.Second

// transactionFilter does what read_committed would, for a worker that may not set it. A share fetch does
// not say how a transaction has ended, but a plain fetch does, and needs no other permission.
type transactionFilter struct {
	client  *kgo.Client
	topic   string
	log     *slog.Logger
	queue   *pool.Queue[Job]
	budget  *pool.Budget
	deliver func([]share.Batch)
	wake    idle.Signal

	mu      sync.Mutex
	fetched []share.Batch // that have not been looked up yet
}

// WithoutAborted returns what a topic's consumer is to call in place of [Intake.Deliver], and a loop that must run as long as it does.
func (in *Intake) WithoutAborted(topic string) (deliver func([]share.Batch), run func(context.Context)) {
	lists := &in.lists.cfg
	f := &transactionFilter{
		client: lists.Client, topic: topic, log: lists.Log, queue: in.queue, budget: in.budget, deliver: in.Deliver, wake: idle.NewSignal(),
	}
	return f.take, f.run
}

// take passes on the batches of one fetch, but for those of transactions.
func (f *transactionFilter) take(batches []share.Batch) {
	var plain []share.Batch
	f.mu.Lock()
	for _, b := range batches {
		if !b.Transactional() {
			plain = append(plain, b)
			continue
		}
		f.fetched = append(f.fetched, b)
		f.queue.Expect(b.Len()) // or the slots that they will get would be fetched for again
		f.budget.Add(b.StoredBytes())
		f.wake.Send()
	}
	f.mu.Unlock()
	f.deliver(plain)
}

// run looks transactions up until ctx ends. The batches that are left then are released with their consumer's locks.
func (f *transactionFilter) run(ctx context.Context) {
	failing := rate.Sometimes{Interval: time.Minute}
	var undecided []share.Batch
	for {
		var poll <-chan time.Time
		if len(undecided) > 0 {
			poll = time.After(openTransactionPoll)
		}
		select {
		case <-ctx.Done():
			return
		case <-f.wake:
		case <-poll:
		}
		f.mu.Lock()
		fetched := f.fetched
		f.fetched = nil
		f.mu.Unlock()

		undecided = append(undecided, fetched...)
		outcomes, err := f.lookUp(ctx, undecided)
		if err != nil && ctx.Err() == nil {
			failing.Do(func() { f.log.Warn("cannot tell whether a transaction has committed, so its jobs wait", "error", err) })
		}
		undecided = f.settle(undecided, outcomes)
		for i := range fetched { // the jobs of an open transaction must not keep others from their slots
			f.queue.Expect(-fetched[i].Len())
		}
	}
}

// lookUp returns the outcome at the last offset of each batch, as far as it has come before an error.
func (f *transactionFilter) lookUp(ctx context.Context, batches []share.Batch) (map[wire.Position]kafkalog.Outcome, error) {
	outcomes, spans := map[wire.Position]kafkalog.Outcome{}, map[int32]kafkalog.Span{}
	for i := range batches {
		at := batches[i].Last().Position()
		span, found := spans[at.Partition]
		if !found {
			span = kafkalog.Span{Partition: at.Partition, Start: at.Offset}
		}
		span.Start, span.End = min(span.Start, at.Offset), max(span.End, at.Offset+1)
		spans[at.Partition], outcomes[at] = span, kafkalog.TxOpen
	}
	ctx, cancel := context.WithTimeout(ctx, lookUpTimeout)
	defer cancel()
	var problem error
	for _, span := range spans {
		problem = cmp.Or(problem, kafkalog.LookUpOutcomes(ctx, f.client, f.topic, span, outcomes))
	}
	return outcomes, problem
}

// settle returns the batches whose transactions are still open.
func (f *transactionFilter) settle(batches []share.Batch, outcomes map[wire.Position]kafkalog.Outcome) []share.Batch {
	var committed []share.Batch
	open := slices.DeleteFunc(batches, func(b share.Batch) bool {
		switch outcomes[b.Last().Position()] {
		case kafkalog.TxOpen:
			return false
		case kafkalog.TxAborted:
			b.Discard()
		default:
			committed = append(committed, b)
		}
		f.budget.Add(-b.StoredBytes())
		return true
	})
	f.deliver(committed)
	return open
}
