package produce

import (
	"context"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/semaphore"
)

const (
	// all is the size of a topic's semaphores. Whoever holds so many is alone.
	all = math.MaxInt32

	// maxTurnWait keeps a partition that does not answer from holding up sends to the others.
	maxTurnWait = 5 * time.Second
)

// topic is what all senders on one client share about a topic, since they share its batches and sequence numbers.
type topic struct {
	name string

	// A send holds one turn, and all while it sends refused records again. It goes without if they take too long.
	turns *semaphore.Weighted

	// A send holds one of these whenever the client has its records, and a purge holds all. Nobody goes without.
	producing *semaphore.Weighted
	purges    atomic.Int64
}

type topicKey struct {
	client *kgo.Client
	name   string
}

// topics holds a *topic for each topicKey, until the client is closed.
var topics sync.Map

func topicOf(client *kgo.Client, name string) *topic {
	key := topicKey{client: client, name: name}
	if known, ok := topics.Load(key); ok {
		return known.(*topic)
	}
	stored, raced := topics.LoadOrStore(key, &topic{name: name, turns: semaphore.NewWeighted(all), producing: semaphore.NewWeighted(all)})
	if !raced {
		context.AfterFunc(client.Context(), func() { topics.Delete(topicKey{client: client, name: name}) })
	}
	return stored.(*topic)
}

// awaitTurns returns without the turns if they take too long, or ctx ends.
func (t *topic) awaitTurns(ctx context.Context, n int64) (release func()) {
	if !t.turns.TryAcquire(n) {
		ctx, cancel := context.WithTimeout(ctx, maxTurnWait)
		defer cancel()
		if t.turns.Acquire(ctx, n) != nil {
			return func() {}
		}
	}
	return func() { t.turns.Release(n) }
}
