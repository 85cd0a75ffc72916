package share

import (
	"context"
	"sync"
	"time"

	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/idle"
)

// The group is asked again after these pauses, for as long as it leaves a partition out.
const firstAskPause, longestAskPause = 50 * time.Millisecond, 5 * time.Second

// initialised is the partitions that the group's coordinator is known to have initialised.
//
// A broker serves a partition as soon as it has a state. But if the coordinator has moved before it
// could note that, it initialises the partition again, perhaps minutes later, and all that was
// acknowledged meanwhile is delivered anew. So no other partitions are fetched.
type initialised struct {
	wanted idle.Signal

	mu    sync.Mutex
	known map[partitionID]bool
}

// add reports whether any of the partitions is new.
func (in *initialised) add(ids []partitionID) (grew bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	before := len(in.known)
	for _, id := range ids {
		in.known[id] = true
	}
	return len(in.known) > before
}

// hasOrAsk has the group asked about a partition that is not known.
func (in *initialised) hasOrAsk(id partitionID) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	if !in.known[id] {
		in.wanted.Send()
	}
	return in.known[id]
}

// askForInitialised runs beside the routing, so that a coordinator in trouble holds up no fetch.
// Until it has an answer, each partition is left to its member.
//
// Neither list is enough. The members' leaves out a partition that is being handed over, perhaps
// to a dead member, and on the embedded broker that of the offsets has only what has been fetched.
func (c *Consumer) askForInitialised(ctx context.Context) {
	lists := []func(context.Context) []partitionID{c.partitionsOfMembers, c.partitionsWithOffsets}
	for asked, pause := 0, firstAskPause; c.initialised.wanted.Await(ctx) && ctx.Err() == nil; asked++ {
		switch {
		case c.initialised.add(lists[asked%len(lists)](ctx)):
			pause = firstAskPause
		case idle.Sleep(ctx, idle.Pause(pause)):
			pause = min(2*pause, longestAskPause)
		}
		c.reassigned.Send()
	}
}

func (c *Consumer) partitionsOfMembers(ctx context.Context) (ids []partitionID) {
	members, _ := admin.DescribeGroup(ctx, c.cfg.Control, c.cfg.Group)
	for _, member := range members {
		for _, topic := range member.Assignment.TopicPartitions {
			for _, partition := range topic.Partitions {
				ids = append(ids, partitionID{topic.TopicID, partition})
			}
		}
	}
	return ids
}

func (c *Consumer) partitionsWithOffsets(ctx context.Context) (ids []partitionID) {
	topics, _ := admin.InitialisedTopics(ctx, c.cfg.Progress, c.cfg.Group)
	for _, topic := range topics {
		for _, p := range topic.Partitions {
			ids = append(ids, partitionID{topic.TopicID, p.Partition})
		}
	}
	return ids
}
