package runner

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/worker/internal/claim"
)

// logEnds serves a worker that fetches too little to see how far others have come.
type logEnds struct {
	wanted signal
	ends   atomic.Pointer[map[partition]int64]
}

// behind returns how many offsets a job's partition has come past it, or may soon.
func (r *Runner) behind(c *claim.Claim, age time.Duration) int64 {
	behind := c.Lock().Behind()
	if age < slowJob {
		return behind
	}
	r.logEnds.wanted.send()
	if ends := r.logEnds.ends.Load(); ends != nil {
		at := c.Lock().Position()
		behind = max(behind, (*ends)[partition{Topic: at.Topic, Number: at.Partition}]-at.Offset)
	}
	return behind
}

func (r *Runner) watchLogEnds(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-r.logEnds.wanted:
		}
		ends := map[partition]int64{}
		for _, group := range r.cfg.Names.ShareGroups() {
			spans, _ := kafkalog.Spans(ctx, r.control, group.Topic) // without them, a lease comes by age
			for _, span := range spans {
				ends[partition{Topic: group.Topic, Number: span.Partition}] = span.End
			}
		}
		r.logEnds.ends.Store(&ends)
		sleep(ctx, slowJob)
	}
}
