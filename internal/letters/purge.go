package letters

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/status"
)

// CheckPurge reports an ACL that a purge lacks.
func (v *Snapshot) CheckPurge(ctx context.Context) error {
	for _, box := range v.boxes {
		if _, err := admin.CheckTopic(ctx, v.queue.Client, box.topic, kmsg.ACLOperationDelete); err != nil {
			return err
		}
	}
	return nil
}

// Purge marks the selected letters as purged. [Snapshot.DeletePurged] is to follow.
func (v *Snapshot) Purge(ctx context.Context, c Change) error {
	if err := v.count(ctx); err != nil { // finds the twins that the filter's state hid
		return err
	}
	if err := v.prepareChange(ctx); err != nil {
		return err
	}
	take := func(l *Letter) taken {
		return taken{at: l.Position, status: l.statusAfter(status.Purged, c.By, time.Now())}
	}
	for _, box := range v.boxes {
		if err := v.inBatches(ctx, box, c.Filter, batchJobs, take, func(batch []taken) error { return c.purge(ctx, box, batch) }); err != nil {
			return err
		}
	}
	return nil
}

// purge writes the statuses first, since afterwards nothing would be left to write them from. If it
// dies in between, the letters are still pending, and a view goes by them.
func (c *Change) purge(ctx context.Context, box *mailbox, batch []taken) error {
	l := box.ledger
	claim, _, err := l.claim(ctx, l.queue.Names.Queue, nil)
	if err != nil {
		return err
	}
	batch = box.stillWanted(batch, c.Filter)
	// The status of a letter that was replayed stays as it is.
	dead := slices.DeleteFunc(slices.Clone(batch), func(t taken) bool { return l.replayed.has(t.at.Partition, t.at.Offset) })
	err = c.writeStatuses(ctx, dead)
	if err == nil && len(batch) > 0 {
		err = l.write(ctx, entry{Event: eventPurged, Claim: claim, Offsets: offsetsOf(batch)})
	}
	if err != nil { // the claim lapses
		return err
	}
	if len(batch) > 0 && !l.purged.has(batch[0].at.Partition, batch[0].at.Offset) && l.closedPurges[claim] {
		return errors.New("the brokers were so slow that a replay may have taken the letters, so they are not purged; try again")
	}
	c.Done(len(batch))
	return l.release(ctx, claim, nil)
}

// DeletePurged cuts the purged letters off the start of each partition.
func (v *Snapshot) DeletePurged(ctx context.Context) error {
	for _, box := range v.boxes {
		if err := box.deletePurged(ctx, v.queue.Client); err != nil {
			return err
		}
	}
	return nil
}

func (box *mailbox) deletePurged(ctx context.Context, client *kgo.Client) error {
	starts := kadm.Offsets{}
	for _, span := range box.spans {
		start := span.Start
		for box.ledger.purged.has(span.Partition, start) {
			start++
		}
		if start > span.Start {
			starts.AddOffset(box.topic, span.Partition, start, -1)
		}
	}
	if len(starts) == 0 {
		return nil
	}
	deleted, err := kadm.NewClient(client).DeleteRecords(ctx, starts)
	if err = errors.Join(err, deleted.Error()); err != nil {
		return fmt.Errorf("the letters are purged, but their records are still in topic %q: %w", box.topic, err)
	}
	return nil
}
