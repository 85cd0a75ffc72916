package letters

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/jobview"
	"github.com/shareq-go/shareq/internal/status"
	"github.com/shareq-go/shareq/internal/wire"
)

// A batch is small, because a share fetch moves whole producer batches.
const (
	batchJobs  = 2000
	batchBytes = 1 << 20
)

// Change is what a replay and a purge have in common.
type Change struct {
	Filter   *jobview.Filter // as given to [Snapshot.Select]
	By       string
	Statuses *jobview.StatusWriter
	Done     func(letters int) // is told of each batch
}

// taken is a letter in a batch of a change.
type taken struct {
	at     wire.Position
	status status.Record // that follows the change
	replay *kgo.Record   // nil in a purge
	stays  bool          // a replay leaves it pending
}

// inBatches shows flush the mailbox's selected letters, as take has made them, up to most at a time.
func (v *Snapshot) inBatches(ctx context.Context, box *mailbox, filter *jobview.Filter, most int, take func(*Letter) taken, flush func([]taken) error) error {
	var batch []taken
	size := 0
	err := v.each(ctx, box, filter, func(letter *Letter) error {
		t := take(letter)
		batch, size = append(batch, t), size+len(letter.History)+len(letter.Error)
		if t.replay != nil {
			size += wire.Size(t.replay.Key, t.replay.Value, t.replay.Headers)
		}
		if len(batch) < most && size < batchBytes {
			return nil
		}
		full := batch
		batch, size = nil, 0
		return flush(full)
	})
	if err != nil || len(batch) == 0 {
		return err
	}
	return flush(batch)
}

// stillWanted leaves out the letters that another change has taken. It is for one who holds the claim.
func (box *mailbox) stillWanted(batch []taken, filter *jobview.Filter) []taken {
	return slices.DeleteFunc(batch, func(t taken) bool { return !box.wants(filter, t.at.Partition, t.at.Offset) })
}

func offsetsOf(batch []taken) runs {
	offsets := runs{}
	for _, t := range batch {
		offsets.add(t.at.Partition, t.at.Offset)
	}
	return offsets
}

func (c *Change) writeStatuses(ctx context.Context, batch []taken) error {
	statuses := make([]status.Record, len(batch))
	for i, t := range batch {
		statuses[i] = t.status
	}
	return c.Statuses.Write(context.WithoutCancel(ctx), statuses)
}

// SettleClaims waits for the changes that are under way, and finds out what those that have died got done.
func (v *Snapshot) SettleClaims(ctx context.Context) error {
	for _, box := range v.boxes {
		if err := box.ledger.settleClaims(ctx); err != nil {
			return err
		}
	}
	return nil
}

// prepareChange readies the ledgers and purges the twins, which would pass for
// letters of their own once the workers' letters are gone.
func (v *Snapshot) prepareChange(ctx context.Context) error {
	for _, box := range v.boxes {
		if err := box.ledger.prepare(ctx); err != nil {
			return err
		}
		twins, mark := v.tallies[box.topic].twins, marker{ledger: box.ledger, event: eventPurged}
		for _, span := range box.spans {
			for offset := span.Start; len(twins) > 0 && offset < span.End; offset++ {
				if twins.has(span.Partition, offset) && !box.ledger.purged.has(span.Partition, offset) {
					if err := mark.add(ctx, span.Partition, offset); err != nil {
						return err
					}
				}
			}
		}
		if err := mark.flush(ctx); err != nil {
			return err
		}
	}
	return nil
}
