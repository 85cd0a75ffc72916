package share

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq/internal/idle"
)

// routes is the partitions that a session may fetch from, each with whether it is
// assigned to this member.
type routes map[partitionID]bool

// route gives each session the partitions that its broker leads, and
// calls start for a broker that has no session yet.
func (c *Consumer) route(ctx context.Context, start func(*session)) {
	var leaders map[partitionID]int32
	for stale := true; ; {
		assigned := *c.assignment.Load()
		unled := func(id partitionID) bool { _, ok := leaders[id]; return !ok }
		looked := stale || slices.ContainsFunc(assigned, unled)
		if looked {
			found, err := c.findLeaders(ctx)
			if stale = err != nil; !stale {
				leaders = found
				if i := slices.IndexFunc(assigned, unled); i >= 0 {
					stale, err = true, fmt.Errorf("partition %d has no leader", assigned[i].partition)
				}
			}
			c.routeTrouble.set(c.explain(err))
		}
		c.distribute(assigned, leaders, start)

		if looked && stale && !idle.Sleep(ctx, 2*errorPause) {
			return
		}
		if stale {
			continue
		}
		select {
		case <-ctx.Done():
			return
		case <-c.reassigned:
		case <-time.After(10 * time.Second): // a leader that hangs does not say that it was replaced
			stale = true
		case <-c.staleRoutes:
			stale = true
			if !idle.Sleep(ctx, errorPause/2) { // the news may not have reached the broker that we ask
				return
			}
		}
	}
}

func (c *Consumer) distribute(assigned []partitionID, leaders map[partitionID]int32, start func(*session)) {
	c.initialised.add(assigned) // the group assigns no others
	takesOthers := !c.cfg.AssignedOnly && len(assigned) > 0
	byNode := map[int32]routes{}
	for id, node := range leaders {
		if own := slices.Contains(assigned, id); own || (takesOthers && c.initialised.hasOrAsk(id)) {
			if byNode[node] == nil {
				byNode[node] = routes{}
			}
			byNode[node][id] = own
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for node := range byNode {
		if c.sessions[node] == nil {
			c.sessions[node] = newSession(c, node)
			c.sessions[node].routed.Store(new(byNode[node]))
			start(c.sessions[node])
		}
	}
	for node, s := range c.sessions {
		if routed := byNode[node]; !maps.Equal(routed, *s.routed.Load()) {
			s.routed.Store(&routed)
			s.mail.wake.Send()
		}
	}
	if len(byNode) > 0 && !c.everRouted.Swap(true) {
		c.cfg.Scheduler.addJoining(-1)
	}
}

func (c *Consumer) findLeaders(ctx context.Context) (map[partitionID]int32, error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	req := kmsg.NewPtrMetadataRequest()
	req.Topics = []kmsg.MetadataRequestTopic{{Topic: &c.cfg.Topic}}
	resp, err := req.RequestWith(ctx, c.cfg.Control)
	if err != nil {
		return nil, err
	}
	leaders := map[partitionID]int32{}
	for _, topic := range resp.Topics {
		if err := kerr.ErrorForCode(topic.ErrorCode); err != nil {
			return nil, err
		}
		for _, partition := range topic.Partitions {
			if partition.Leader >= 0 {
				leaders[partitionID{topic.TopicID, partition.Partition}] = partition.Leader
			}
		}
	}
	return leaders, nil
}
