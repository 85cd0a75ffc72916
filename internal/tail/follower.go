// Package tail keeps states up to date with partitions that every reader reads whole,
// and says how fresh each is. It knows nothing of what the records mean.
//
// A [Follower] has a goroutine that finds the partitions' leaders, one that looks out for new
// leaders, and one for each broker, which has a single fetch waiting for all of that broker's
// partitions. So following many topics takes one connection to a broker. Follower.mu is taken
// before Tail.mu.
package tail

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq/internal/idle"
	"github.com/shareq-go/shareq/internal/kafkalog"
)

// electionPoll is how often a follower asks whether its leaders have been replaced.
const electionPoll = 2 * maxWait

// Follower reads partitions for its tails. It is safe for concurrent use.
type Follower struct {
	client  *kgo.Client
	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup
	reroute chan struct{}

	mu       sync.Mutex
	unrouted []*Tail
	brokers  map[int32]*broker
}

// NewFollower returns a follower with a client of its own, which connects when it first has a tail.
func NewFollower(kafka []kgo.Opt) (*Follower, error) {
	client, err := kgo.NewClient(kafka...)
	if err != nil {
		return nil, err
	}
	f := &Follower{client: client, reroute: make(chan struct{}, 1), brokers: map[int32]*broker{}}
	f.ctx, f.stop = context.WithCancel(context.Background())
	f.running.Go(f.route)
	f.running.Go(f.watchElections)
	return f, nil
}

// Close returns when no state will be called again.
func (f *Follower) Close() {
	f.stop()
	f.client.Close()
	f.running.Wait()
}

// Follow reads a partition into a state, from its start. The topic need not exist yet.
// A partition may have one tail at a time.
func (f *Follower) Follow(topic string, partition int32, state State) *Tail {
	t := &Tail{follower: f, topic: topic, partition: partition, state: state, changed: make(chan struct{})}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.unroute(t)
	return t
}

// unroute has a tail's leader looked up. It needs mu.
func (f *Follower) unroute(t *Tail) {
	f.unrouted = append(f.unrouted, t)
	f.wake()
}

func (f *Follower) wake() {
	select {
	case f.reroute <- struct{}{}:
	default:
	}
}

func (f *Follower) route() {
	for f.ctx.Err() == nil {
		due, pause := f.takeDue()
		if len(due) > 0 {
			f.findLeaders(due)
			continue
		}
		select {
		case <-f.ctx.Done():
		case <-f.reroute:
		case <-time.After(pause):
		}
	}
}

// takeDue returns the unrouted tails whose next try is due, and the time until another's is.
func (f *Follower) takeDue() (due []*Tail, pause time.Duration) {
	f.mu.Lock()
	defer f.mu.Unlock()
	pause = time.Hour
	f.unrouted = slices.DeleteFunc(f.unrouted, func(t *Tail) bool {
		wait := t.untilRetry()
		switch {
		case t.closed.Load():
		case wait <= 0:
			due = append(due, t)
		default:
			pause = min(pause, wait)
			return false
		}
		return true
	})
	return due, pause
}

func (f *Follower) findLeaders(tails []*Tail) {
	leaderOf := f.lookUp(tails)
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, t := range tails {
		leader, err := leaderOf(t)
		if err != nil {
			t.fail(err)
			f.unrouted = append(f.unrouted, t)
			continue
		}
		t.routed(leader)
		f.assign(t, leader.Broker)
	}
}

// watchElections moves tails to new leaders. A former leader usually refuses the next fetch, but
// one that is cut off from the controller does not know better, and says that nothing is new.
func (f *Follower) watchElections() {
	for {
		select {
		case <-f.ctx.Done():
			return
		case <-time.After(idle.Pause(electionPoll)):
		}
		tails := f.routedTails()
		if len(tails) == 0 {
			continue
		}
		leaderOf := f.lookUp(tails)
		for _, t := range tails {
			if leader, err := leaderOf(t); err == nil {
				t.noteLeader(leader)
			}
		}
	}
}

func (f *Follower) routedTails() (tails []*Tail) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, b := range f.brokers {
		tails = append(tails, b.tails...)
	}
	return tails
}

// lookUp makes one request for the leaders of all the tails.
func (f *Follower) lookUp(tails []*Tail) (leaderOf func(*Tail) (kafkalog.Leader, error)) {
	req := kmsg.NewPtrMetadataRequest()
	for _, t := range tails {
		req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &t.topic})
	}
	ctx, cancel := context.WithTimeout(f.ctx, requestTimeout)
	defer cancel()
	resp, requestErr := req.RequestWith(ctx, f.client)
	return func(t *Tail) (kafkalog.Leader, error) {
		if requestErr != nil {
			return kafkalog.Leader{}, requestErr
		}
		leaders, err := kafkalog.LeadersIn(resp, t.topic)
		if err != nil {
			return kafkalog.Leader{}, err
		}
		return leaders.Of(t.partition)
	}
}
