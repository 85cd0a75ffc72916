package owner

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/partlog"
	"github.com/shareq-go/shareq/internal/wait"
)

const (
	readBytes = 256 << 10 // of one fetch
	// nearOffsets is how close records are if one fetch is to bring several batches.
	nearOffsets = 128
	// aheadBytes are decoded after the last record that is wanted, for the waits whose turn comes next.
	aheadBytes = 8 << 10
)

func sortByOffset(steps []*wait.Step) {
	slices.SortFunc(steps, func(a, b *wait.Step) int { return cmp.Compare(a.Ref, b.Ref) })
}

// readLeading returns the records of the first few steps, which are sorted by offset, with nil where compaction
// has removed one. It has taken the cost of each that is not nil. It returns nil if the round is given up.
func (r *round) readLeading(steps []*wait.Step) (records []*kgo.Record) {
	r.retry(func() (err error) {
		records, err = r.read(steps)
		return err
	})
	return records
}

// planRead chooses the leading steps to read in one fetch. It returns them, the size
// to ask for, and the cost of their records and the response together.
func (o *Owner) planRead(steps []*wait.Step) (wanted []*wait.Step, fetchBytes, cost int64) {
	limit := min(2*readBytes, o.sendBytes/8)
	for i, s := range steps {
		if i > 0 && cost+o.cost(s) > limit {
			break
		}
		wanted, cost = steps[:i+1], cost+o.cost(s)
	}
	first, last := wanted[0].Ref, wanted[0].Ref
	for _, s := range wanted[1:] {
		if s.Ref.Offset()-last.Offset() <= nearOffsets {
			last = s.Ref
		}
	}
	// The records in between are taken to be of the same size. A broker sends the first batch in any case.
	fetchBytes = min((last.Offset()-first.Offset())*first.Bytes()+aheadBytes, limit, readBytes)
	response := max(fetchBytes, partlog.BatchBytes, first.Bytes())
	return wanted, fetchBytes, min(cost+response, o.maxCost())
}

func (r *round) read(steps []*wait.Step) (records []*kgo.Record, err error) {
	o := r.owner
	wanted, fetchBytes, held := o.planRead(steps)
	if err := o.sendRoom.Acquire(r.ctx, held); err != nil {
		return nil, err
	}
	defer func() { o.sendRoom.Release(held) }()

	var mismatch error
	decoded := 0
	isNextBefore := func(offset int64) bool {
		return len(records) < len(wanted) && wanted[len(records)].Ref.Offset() < offset
	}
	end, err := r.log.ReadFrom(r.ctx, wanted[0].Ref.Offset(), int32(fetchBytes), func(batch []*kgo.Record) (more bool) {
		r.mu.Lock()
		defer r.mu.Unlock()
		for _, raw := range batch {
			decoded += len(raw.Value)
			for isNextBefore(raw.Offset) {
				records = append(records, nil)
			}
			if !isNextBefore(raw.Offset + 1) {
				r.keepIfSoon(raw)
			}
			for isNextBefore(raw.Offset + 1) { // a holder can be checked twice in a round
				mismatch = cmp.Or(mismatch, wanted[len(records)].Verify(raw))
				records = append(records, partlog.Clone(raw))
			}
		}
		return decoded < aheadBytes || (len(records) < len(wanted) && decoded < readBytes)
	})
	if mismatch != nil {
		r.log.Reread(mismatch)
	}
	if err = cmp.Or(err, mismatch); err != nil {
		return nil, err
	}
	for isNextBefore(end) {
		records = append(records, nil)
	}
	if len(records) == 0 {
		return nil, fmt.Errorf("a fetch did not bring offset %d of partition %d", wanted[0].Ref.Offset(), r.log.Number)
	}
	for i, raw := range records {
		if raw != nil {
			held -= o.cost(wanted[i])
		}
	}
	return records, nil
}
