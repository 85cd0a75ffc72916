package waitlog

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/rule"
	"github.com/shareq-go/shareq/internal/wait"
)

// firstJobs is how many holders and waiters a [Gate] names.
const firstJobs = 5

// Gate is one gate, with what only its records say.
type Gate struct {
	wait.Gate
	Key                        string
	FirstHolders, FirstWaiters []string // ids

	partition *partition
}

// Busiest returns up to limit of the wanted gates that have a job: those with the most waiters, and then the most holders.
func (r *Reader) Busiest(ctx context.Context, limit int, wanted func(wait.Gate) bool) (busiest []Gate, err error) {
	partitions, err := r.catchUp(ctx)
	if err != nil {
		return nil, err
	}
	keepBusiest := func() {
		slices.SortFunc(busiest, func(a, b Gate) int {
			byWaiters := cmp.Compare(b.Waiting+b.Due, a.Waiting+a.Due)
			return cmp.Or(byWaiters, cmp.Compare(b.Holding, a.Holding), slices.Compare(a.ID[:], b.ID[:]))
		})
		busiest = busiest[:min(len(busiest), limit)]
	}
	for _, p := range partitions {
		for g := range p.Gates(time.Now()) {
			if g.Rule.Type != rule.Batch && wanted(g) {
				busiest = append(busiest, Gate{Gate: g, partition: p})
			}
			if len(busiest) > 2*limit {
				keepBusiest()
			}
		}
	}
	keepBusiest()
	for i := range busiest {
		if err := r.readFirst(ctx, &busiest[i]); err != nil {
			return nil, err
		}
	}
	return busiest, nil
}

func (r *Reader) readFirst(ctx context.Context, g *Gate) error {
	holders, waiters := g.partition.FirstAt(g.ID, firstJobs)
	return r.pick(ctx, g.partition, wait.Offsets(slices.Concat(holders, waiters)), func(raw *kgo.Record) {
		entry := wait.EntryOf(raw)
		if g.Key = entry.Key; slices.Contains(holders, wait.RefOf(raw)) {
			g.FirstHolders = append(g.FirstHolders, entry.Job.ID)
		} else {
			g.FirstWaiters = append(g.FirstWaiters, entry.Job.ID)
		}
	})
}

// EachBatch shows visit every batch that the gates know, in no order.
func (r *Reader) EachBatch(ctx context.Context, visit func(wait.BatchSummary)) error {
	partitions, err := r.catchUp(ctx)
	for _, p := range partitions {
		for b := range p.Batches() {
			visit(b)
		}
	}
	return err
}
