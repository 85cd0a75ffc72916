package wire

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
)

const headerTicket = "shareq-ticket"

// VerdictSucceeded is that of a job with steps whose success is decided, and whose last writes are still to be made.
const VerdictSucceeded = "succeeded"

// Ticket is what the home of a job with steps gives to the copy that it sends. Several copies may have
// a ticket for one run. Only the first whose worker bids for that run at the home may act for the job.
type Ticket struct {
	Run       int64 // one more than the job's last
	Partition int32 // of the gates
	// From is the offset up to which the owner had read, so that any bid for the run lies at or after it.
	// It is 0 in a copy that has been passed on, which must get a new ticket before it can bid.
	From int64
	// Basis is the offset of the record that the copy was made from.
	Basis int64
	// Offsets has the steps, the signal and the children's ends that the copy's journal lacks. They rise.
	Offsets []int64

	Flags TicketFlags
}

// TicketFlags is what a home has decided about a job.
type TicketFlags uint8

// The flags. Their values are stored.
const (
	TimedOut   TicketFlags = 1 << iota // no signal came in time
	AfterLapse                         // the last run's lease has run out
	Hurried                            // an operator has ended its sleep or backoff
	Void                               // another copy acts for the job, so this one only gives its permits back
	Ended                              // and the job has ended: at the copy's due time, if it has succeeded
)

// Has reports whether a ticket has a flag. It may be called on nil.
func (t *Ticket) Has(flag TicketFlags) bool { return t != nil && t.Flags&flag != 0 }

// PassedOn returns the ticket for a copy that a worker writes. It may be called on nil.
func (t *Ticket) PassedOn() *Ticket {
	if t == nil {
		return nil
	}
	return &Ticket{Run: t.Run, Partition: t.Partition, Basis: t.Basis, Flags: t.Flags}
}

func (t *Ticket) header() kgo.RecordHeader {
	text := strconv.AppendInt(make([]byte, 0, 32+4*len(t.Offsets)), t.Run, 10)
	for _, number := range [...]int64{int64(t.Partition), t.From, t.Basis, int64(t.Flags)} {
		text = strconv.AppendInt(append(text, ','), number, 10)
	}
	last := int64(0)
	for _, offset := range t.Offsets {
		text, last = strconv.AppendInt(append(text, ','), offset-last, 10), offset
	}
	return kgo.RecordHeader{Key: headerTicket, Value: text}
}

func (t *trailer) ticket() *Ticket {
	text := t.text(headerTicket)
	if text == "" {
		return nil
	}
	numbers, ok := parseNumbers(text)
	if !ok || len(numbers) < 5 || numbers[1] > 1<<15 {
		t.check(headerTicket, fmt.Errorf("%.80q is not run,partition,from,basis,flags", text))
		return nil
	}
	ticket := &Ticket{Run: numbers[0], Partition: int32(numbers[1]), From: numbers[2], Basis: numbers[3], Flags: TicketFlags(numbers[4])}
	last := int64(0)
	for _, distance := range numbers[5:] {
		last += distance
		ticket.Offsets = append(ticket.Offsets, last)
	}
	return ticket
}

// parseNumbers reads whole numbers, of which none is negative, with commas between them.
func parseNumbers(text string) (numbers []int64, ok bool) {
	for part := range strings.SplitSeq(text, ",") {
		number, err := strconv.ParseUint(part, 10, 63)
		if err != nil {
			return nil, false
		}
		numbers = append(numbers, int64(number))
	}
	return numbers, true
}
