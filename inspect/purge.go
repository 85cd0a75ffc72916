package inspect

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq/internal/admin"
)

// Purge removes the letters that [Inspector.DeadLetters] yields for the filter. It skips
// those that were replayed or purged while it waited for a confirmation.
//
// A purged letter is at once gone for every Inspector. Kafka can only cut off the
// start of a partition, so its bytes stay until all before it is purged too, or
// retention takes it.
func (in *Inspector) Purge(ctx context.Context, filter Filter, opts ChangeOptions) (ChangeResult, error) {
	if err := filter.checkForChange(); err != nil {
		return ChangeResult{}, err
	}
	view, err := in.viewLettersFor(ctx, filter)
	if err != nil {
		return ChangeResult{}, err
	}
	for _, box := range view.boxes {
		if _, err := admin.CheckTopic(ctx, in.client, box.topic, kmsg.ACLOperationDelete); err != nil && !opts.DryRun {
			return ChangeResult{}, err
		}
	}
	result, selection, err := view.selectLetters(ctx, filter, func(*storedLetter) bool { return true })
	if err != nil {
		return result, err
	}
	proceed, err := opts.begin(result, selection)
	if err != nil || opts.DryRun {
		return result, err
	}
	if proceed {
		if err := view.count(ctx); err != nil { // finds the twins that the filter's state hid
			return result, err
		}
		if err := view.prepareChange(ctx); err != nil {
			return result, err
		}
		for _, box := range view.boxes { // a confirmation can take minutes
			if err := box.ledger.catchUp(ctx); err != nil {
				return result, err
			}
		}
		err := view.mark(ctx, filter, eventPurged, func(count int) {
			result.Done += count
			opts.report(result)
		})
		if err != nil {
			return result, err
		}
		result.Skipped = result.Matched - result.Done
	}
	// Also with nothing matched: an earlier purge may have been interrupted here.
	for _, box := range view.boxes {
		if err := in.deletePurged(ctx, box); err != nil {
			return result, err
		}
	}
	return result, nil
}

func (in *Inspector) deletePurged(ctx context.Context, box *mailbox) error {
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
	deleted, err := kadm.NewClient(in.client).DeleteRecords(ctx, starts)
	if err = errors.Join(err, deleted.Error()); err != nil {
		return fmt.Errorf("the letters are purged, but their records are still in topic %q: %w", box.topic, err)
	}
	return nil
}
