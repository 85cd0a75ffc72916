package outbox

import (
	"context"
	"errors"
	"hash/maphash"
	"maps"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/produce"
)

const (
	// sendTimeout is how long a round keeps its rows from other relays while Kafka does not answer.
	sendTimeout = 10 * time.Second

	// For stallMemory after a write has outlasted that, rounds wait only stalledWait for its topic.
	stallMemory, stalledWait = 30 * time.Second, time.Second

	// forgetAfter ends the memory of a confirmed write whose row another relay must have deleted.
	forgetAfter = 10 * time.Minute
)

var errUnanswered = errors.New("a broker has not answered")

// write is the sending of one row's record.
type write struct {
	row     row    // without its data
	digest  uint64 // of the data, since a database that was restored gives a row's id to another job
	started time.Time
	seen    time.Time // when a round last had the row
	answer  atomic.Pointer[error]
}

// result is nil once Kafka has the record, and errUnanswered while the client still does.
func (w *write) result() error {
	if answer := w.answer.Load(); answer != nil {
		return *answer
	}
	return errUnanswered
}

// writes is what a relay has sent of the rows that are still in the table. It outlives a round, because the client
// lands an unanswered write whenever its broker recovers, and because a round can fail to delete what it has sent.
// Without it each new round would enqueue those jobs again. Only the relay's goroutine calls its methods.
type writes struct {
	sender    *produce.Sender
	seed      maphash.Seed
	byRow     map[int64]*write
	stalledAt map[string]time.Time // by topic
}

func newWrites(client *kgo.Client) *writes {
	return &writes{
		sender:    produce.NewSender(client),
		seed:      maphash.MakeSeed(),
		byRow:     map[int64]*write{},
		stalledAt: map[string]time.Time{},
	}
}

// review forgets the writes that have failed, so that their rows are sent again, and returns the rows of
// those that have no answer yet.
func (ws *writes) review() (unanswered []row) {
	for id, w := range ws.byRow {
		err := w.result()
		if err == nil {
			continue
		}
		if time.Since(w.started) >= sendTimeout {
			ws.stalledAt[w.row.topic] = time.Now()
		}
		if errors.Is(err, errUnanswered) {
			unanswered = append(unanswered, w.row)
		} else {
			delete(ws.byRow, id)
		}
	}
	return unanswered
}

// confirmed reports whether Kafka has a loaded row's record from an earlier round.
func (ws *writes) confirmed(r *row) bool {
	w := ws.byRow[r.id]
	if w == nil || w.result() != nil || w.row.topic != r.topic || w.digest != maphash.Bytes(ws.seed, r.data) {
		return false
	}
	w.seen = time.Now()
	return true
}

// outgoing is a row with its decoded record.
type outgoing struct {
	*row
	record *kgo.Record
}

// send writes each topic's rows in their order, and gives an error to each row that Kafka has not confirmed
// in time. The writes may go on after it has returned.
func (ws *writes) send(ctx context.Context, byTopic map[string][]outgoing) {
	answered := map[string]<-chan struct{}{}
	for topic, rows := range byTopic {
		answered[topic] = ws.start(ctx, rows)
	}
	started := time.Now()
	for topic := range byTopic {
		patience := sendTimeout
		if time.Since(ws.stalledAt[topic]) < stallMemory {
			patience = stalledWait
		}
		select {
		case <-answered[topic]:
		case <-time.After(patience - time.Since(started)):
		case <-ctx.Done():
		}
	}
	for _, rows := range byTopic {
		for _, r := range rows {
			r.err = ws.byRow[r.id].result()
		}
	}
}

func (ws *writes) start(ctx context.Context, rows []outgoing) (answered <-chan struct{}) {
	now := time.Now()
	records := make([]*kgo.Record, len(rows))
	byRecord := make(map[*kgo.Record]*write, len(rows))
	for i, r := range rows {
		w := &write{row: *r.row, digest: maphash.Bytes(ws.seed, r.data), started: now, seen: now}
		w.row.data = nil
		records[i] = r.record
		byRecord[r.record] = w
		ws.byRow[r.id] = w
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		// The timeout fails only records that no broker can have. kgo outwaits it for the others.
		ctx, cancel := context.WithTimeout(ctx, sendTimeout)
		defer cancel()
		confirm := func(record *kgo.Record) { byRecord[record].answer.Store(new(error)) }
		for _, result := range ws.sender.SendAndNotify(ctx, confirm, records...) {
			if err := result.Err; err != nil {
				byRecord[result.Record].answer.Store(&err)
			}
		}
	}()
	return done
}

// forget is for rows whose deletion has been committed.
func (ws *writes) forget(deleted []*row) {
	for _, r := range deleted {
		delete(ws.byRow, r.id)
	}
	maps.DeleteFunc(ws.byRow, func(_ int64, w *write) bool { return w.result() == nil && time.Since(w.seen) > forgetAfter })
}
