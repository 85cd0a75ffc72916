package backlog

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/topology"
	"github.com/shareq-go/shareq/internal/wait"
)

// membersAge is how long the number of workers is believed.
const membersAge = 5 * time.Second

// Retries reads the retry group for a pacer. It is not safe for concurrent use.
type Retries struct {
	Client *kgo.Client
	Names  topology.Set

	workers   int
	countedAt time.Time
}

// Read fills in what the brokers know.
func (r *Retries) Read(ctx context.Context) (reading wait.Reading) {
	if time.Since(r.countedAt) > membersAge {
		if members, err := admin.DescribeGroup(ctx, r.Client, r.Names.Retry); err == nil {
			r.workers, r.countedAt = len(members), time.Now()
		}
	}
	progress, err := admin.ReadProgress(ctx, r.Client, r.Names.Retry, r.Names.Retry)
	reading.Known, reading.Workers = err == nil, r.workers
	for _, p := range progress {
		reading.Backlog += p.Backlog()
		reading.Written += p.End
	}
	return reading
}
