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
	FirstHolders, FirstWaiters []string  // ids
	WaitingSince               time.Time // of its oldest waiter; zero if it has none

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
	refs, ids := slices.Concat(holders, waiters), map[wait.Ref]string{}
	if g.Oldest != 0 && !slices.Contains(refs, g.Oldest) {
		refs = append(refs, g.Oldest)
	}
	err := r.pick(ctx, g.partition, wait.Offsets(refs), func(raw *kgo.Record) {
		entry, ref := wait.EntryOf(raw), wait.RefOf(raw)
		if g.Key, ids[ref] = entry.Key, entry.Job.ID; ref == g.Oldest {
			g.WaitingSince = entry.Since
		}
	})
	idsOf := func(refs []wait.Ref) (found []string) {
		for _, ref := range refs {
			if id, isRead := ids[ref]; isRead {
				found = append(found, id)
			}
		}
		return found
	}
	g.FirstHolders, g.FirstWaiters = idsOf(holders), idsOf(waiters)
	return err
}

// Overrides returns those of limits and the tenants' weights, in no order.
func (r *Reader) Overrides(ctx context.Context) (all []wait.Override, err error) {
	partitions, err := r.catchUp(ctx)
	for _, p := range partitions {
		err = cmp.Or(err, r.pick(ctx, p, wait.Offsets(p.Overrides()), func(raw *kgo.Record) { all = append(all, wait.OverrideOf(raw)) }))
	}
	return all, err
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
