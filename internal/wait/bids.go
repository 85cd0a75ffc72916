package wait

import (
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/wire"
)

// MaxReadBack is how many offsets may lie between a ticket and its bid. It bounds what a worker reads and keeps for one.
const MaxReadBack = 100_000

// Standing is what a worker has learnt of its bid.
type Standing uint8

// The standings.
const (
	Undecided Standing = iota // too much has been written since the ticket, or compaction has removed some of it
	First
	Later
)

// BidCheck asks whether a bid is the first for its run.
type BidCheck struct {
	Partition int32
	From, At  int64 // the offsets of the ticket and of the bid

	run runKey
}

// runKey is a hash of one run of a job. The job's part is a hash itself, so a sum is as good as any.
type runKey uint64

func runKeyOf(h *homeHead) runKey { return runKey(h.job + uint64(h.run)) }

// Check takes the ticket that the run was made with. The bid must be written.
func (r *Run) Check(ticket *wire.Ticket) BidCheck {
	return BidCheck{Partition: r.partition, From: ticket.From, At: r.BidAt, run: runKeyOf(&r.head)}
}

// Bids is the bids in a stretch of one partition. Offsets there have no gaps but those of compaction, so
// a stretch without a gap has every bid that was ever made in it. The zero value has read nothing.
type Bids struct {
	from, next int64
	gapAt      int64 // no ticket up to this offset can be decided

	first map[runKey]int64
	order []runKey // as they came
}

// Needs returns the offsets that must be read and applied for some checks. Where
// they do not go on from the stretch, it begins anew.
func (b *Bids) Needs(checks []BidCheck) (from, end int64) {
	const mostSkipped = 1000 // are read all the same, since the next ticket may be among them
	from = Never
	for _, c := range checks {
		if first, found := b.first[c.run]; found && first < c.From { // the job has come again after its home forgot it
			b.dropBefore(c.From)
		}
		if c.From > b.gapAt && c.At-c.From <= MaxReadBack {
			from, end = min(from, c.From), max(end, c.At+1)
		}
	}
	switch {
	case from == Never:
		return 0, 0
	case b.next == 0 || from < b.from || from > b.next+mostSkipped:
		*b = Bids{from: from, next: from, gapAt: b.gapAt}
	}
	b.dropBefore(min(from, end-MaxReadBack))
	return b.next, max(end, b.next)
}

func (b *Bids) dropBefore(offset int64) {
	for len(b.order) > 0 && b.first[b.order[0]] < offset {
		delete(b.first, b.order[0])
		b.order = b.order[1:]
	}
	b.from = max(b.from, offset)
}

// Apply takes in the next record.
func (b *Bids) Apply(raw *kgo.Record) {
	if raw.Offset != b.next {
		b.gapAt = max(b.gapAt, raw.Offset-1)
	}
	b.next = raw.Offset + 1
	if len(raw.Key) == 0 || raw.Key[0] != homePrefix || raw.Value == nil {
		return
	}
	h, body := decodeHomeHead(raw.Value)
	key := runKeyOf(&h)
	if _, isKnown := b.first[key]; body.Err != nil || h.form != formBid || isKnown {
		return
	}
	if b.first == nil {
		b.first = map[runKey]int64{}
	}
	b.first[key], b.order = raw.Offset, append(b.order, key)
}

// Standing answers a check with what has been read.
func (b *Bids) Standing(c BidCheck) Standing {
	switch first, found := b.first[c.run]; {
	case found && first < c.At:
		return Later
	case found && first == c.At && b.from <= c.From && b.gapAt < c.From:
		return First
	}
	return Undecided
}
