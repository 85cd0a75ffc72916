package observe

import (
	"context"
	"errors"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/semaphore"

	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/control"
	"github.com/shareq-go/shareq/internal/wait"
	"github.com/shareq-go/shareq/internal/wait/waitlog"
)

// Waits is the indexes of the timers and of the gates, which are read at their first use.
type Waits struct {
	queue               *Queue
	timers, gates       waitlog.Reader
	timerTurn, gateTurn *semaphore.Weighted

	mu      sync.Mutex
	writers map[string]*control.Writer // by topic, from their first use; nil once closed
}

func newWaits(q *Queue) *Waits {
	return &Waits{
		queue:     q,
		timers:    waitlog.Reader{Client: q.Client, Topic: q.Names.Timers, Holds: wait.Timers},
		gates:     waitlog.Reader{Client: q.Client, Topic: q.Names.Gates, Holds: wait.Gates},
		timerTurn: semaphore.NewWeighted(1), gateTurn: semaphore.NewWeighted(1),
		writers: map[string]*control.Writer{},
	}
}

// Write returns when all replicas have some records of one partition of the timers or the gates.
func (w *Waits) Write(ctx context.Context, topic string, partition int32, records ...*kgo.Record) error {
	writer, err := w.writerOf(topic)
	if err != nil {
		return err
	}
	return writer.Write(ctx, partition, records...)
}

func (w *Waits) writerOf(topic string) (writer *control.Writer, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.writers == nil {
		return nil, kgo.ErrClientClosed
	}
	if writer = w.writers[topic]; writer != nil {
		return writer, nil
	}
	if writer, err = control.NewWriter(w.queue.Connection, topic); err == nil {
		w.writers[topic] = writer
	}
	return writer, err
}

func (w *Waits) close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, writer := range w.writers {
		writer.Close()
	}
	w.writers = nil
}

// Timers calls read with the timers' index, unless the queue has no such topic. The index
// goes by the orders as they were last read. read is called again after an error that passes.
func (w *Waits) Timers(ctx context.Context, read func(*waitlog.Reader) error) error {
	return w.inTurn(ctx, w.timerTurn, w.timers.Topic, func() error {
		w.timers.Review(w.queue.Orders.view.TakeChanges())
		return read(&w.timers)
	})
}

// Gates is [Waits.Timers] for the gates' index, which knows nothing of orders.
func (w *Waits) Gates(ctx context.Context, read func(*waitlog.Reader) error) error {
	return w.inTurn(ctx, w.gateTurn, w.gates.Topic, func() error { return read(&w.gates) })
}

func (w *Waits) inTurn(ctx context.Context, turn *semaphore.Weighted, topic string, read func() error) error {
	if w.queue.Config.DisableTimers {
		return nil
	}
	if exists, err := w.queue.Exists(ctx, topic); !exists {
		return err
	}
	if err := turn.Acquire(ctx, 1); err != nil {
		return err
	}
	defer turn.Release(1)
	return admin.RideOut(ctx, read)
}

// Count counts the waits that one of [Waits.Timers] and [Waits.Gates] has.
func Count(ctx context.Context, in func(context.Context, func(*waitlog.Reader) error) error) (counts waitlog.Counts, err error) {
	err = in(ctx, func(index *waitlog.Reader) (err error) {
		counts, err = index.Count(ctx)
		return err
	})
	return counts, err
}

// CheckTimers refuses a queue whose timers cannot be used.
func (w *Waits) CheckTimers(ctx context.Context, needed ...kmsg.ACLOperation) error {
	q := w.queue
	if q.Config.DisableTimers {
		return errors.New("timers are disabled for this queue")
	}
	if err := admin.CheckCluster(ctx, q.Client); err != nil {
		return err
	}
	_, err := admin.CheckTopic(ctx, q.Client, q.Names.Timers, append(needed, kmsg.ACLOperationRead)...)
	return err
}
