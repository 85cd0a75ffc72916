package tail

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq/internal/idle"
	"github.com/shareq-go/shareq/internal/kafkalog"
)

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

// takeDue returns the unrouted partitions whose next try is due, and the time until another's is.
func (f *Follower) takeDue() (due []*subscription, pause time.Duration) {
	f.mu.Lock()
	defer f.mu.Unlock()
	pause = time.Hour
	f.unrouted = slices.DeleteFunc(f.unrouted, func(s *subscription) bool {
		switch wait := time.Until(s.retryAt); {
		case s.closed.Load():
		case wait <= 0:
			due = append(due, s)
		default:
			pause = min(pause, wait)
			return false
		}
		return true
	})
	return due, pause
}

func (f *Follower) findLeaders(subscriptions []*subscription) {
	resp, requestErr := f.lookUp(subscriptions)
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, s := range subscriptions {
		leader, err := s.leaderIn(resp, requestErr)
		if err != nil {
			if s.fetchErr != nil && requestErr != nil {
				err = fmt.Errorf("%w; then %w", s.fetchErr, err)
			}
			f.fail(s, err)
			continue
		}
		s.leader = leader
		s.reader.routed(leader)
		f.assign(s)
	}
}

func (s *subscription) leaderIn(resp *kmsg.MetadataResponse, requestErr error) (kafkalog.Leader, error) {
	if requestErr != nil {
		return kafkalog.Leader{}, requestErr
	}
	leaders, err := kafkalog.LeadersIn(resp, s.topic)
	if err != nil {
		return kafkalog.Leader{}, err
	}
	return leaders.Of(s.partition)
}

// lookUp makes one request for the leaders of all the partitions.
func (f *Follower) lookUp(subscriptions []*subscription) (*kmsg.MetadataResponse, error) {
	req, asked := kmsg.NewPtrMetadataRequest(), map[string]bool{}
	for _, s := range subscriptions {
		if !asked[s.topic] {
			asked[s.topic] = true
			req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &s.topic})
		}
	}
	ctx, cancel := context.WithTimeout(f.ctx, currentWait+lookUpTimeout)
	defer cancel()
	return req.RequestWith(ctx, f.cfg.Requests)
}

func (f *Follower) watchElections() {
	for {
		select {
		case <-f.ctx.Done():
			return
		case <-time.After(idle.Pause(f.cfg.ElectionPoll)):
		}
		var routed []*subscription
		f.mu.Lock()
		for _, b := range f.brokers {
			routed = append(routed, b.subscriptions...)
		}
		f.mu.Unlock()
		if len(routed) == 0 {
			continue
		}
		if resp, err := f.lookUp(routed); err == nil {
			f.NoteLeaders(resp)
		}
	}
}

// NoteLeaders moves partitions to new leaders. A former leader usually refuses the next fetch, but one that is cut off
// from the controller does not know better, and says that nothing is new. The word of a broker that is behind is passed over.
func (f *Follower) NoteLeaders(resp *kmsg.MetadataResponse) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, b := range f.brokers {
		for _, s := range b.subscriptions {
			if leader, err := s.leaderIn(resp, nil); err == nil && leader.Succeeds(s.leader) {
				s.leader = leader
				b.interrupt()
			}
		}
	}
}
