package shareq

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/wire"
)

// chainBuilder puts a chain's later links into the headers of its first job. It refuses
// a link that a worker could only make a dead letter, after those before it had run.
type chainBuilder struct {
	queue   *Queue
	first   *kgo.Record
	firstID string
	place   batchPlace

	tenant   string        // of the last link so far, which the next may inherit
	earliest time.Time     // at which the last link so far can start; zero if none is delayed
	reports  []func(error) // of the links so far
}

// addLinks returns a report for all links. After an error, they have had theirs.
func (c *chainBuilder) addLinks(ctx context.Context, links []Spec) (report func(error), err error) {
	for i, link := range links {
		if err := c.add(ctx, link, i+1, len(links)-i-1); err != nil {
			c.report(err)
			return nil, err
		}
	}
	if err := wire.CheckLimits(c.first.Key, c.first.Value, c.first.Headers); err != nil {
		err = fmt.Errorf("shareq: a chain's later links travel in the first's headers, so keep their arguments small: %w", err)
		c.report(err)
		return nil, err
	}
	return c.report, nil
}

func (c *chainBuilder) report(err error) {
	for _, each := range c.reports {
		each(err)
	}
}

func (c *chainBuilder) add(ctx context.Context, link Spec, number, following int) error {
	o, err := link.options()
	if err != nil {
		return err
	}
	o.id = cmp.Or(o.id, c.firstID+"/then/"+strconv.Itoa(number))
	if len(o.id) > wire.MaxNameBytes {
		return fmt.Errorf("shareq: the id of a chain's first job is too long to make that of %q from it; give the link an ID", link.kind)
	}
	c.delay(o)
	if !o.deadline.IsZero() && c.earliest.After(o.deadline) {
		return fmt.Errorf("shareq: the links before it make %q due at %s, after its deadline of %s",
			link.kind, wire.FormatTime(c.earliest), wire.FormatTime(o.deadline))
	}
	if o.after > 0 {
		o.headers = slices.DeleteFunc(o.headers, func(h kgo.RecordHeader) bool { return h.Key == wire.HeaderAt })
	}
	record, _ := link.newRecord(c.queue, o)
	report, err := c.queue.complete(ctx, record, link.kind, c.tenant)
	if err != nil {
		return err
	}
	c.reports, c.tenant = append(c.reports, report), tenantOf(record)

	// When its turn comes, a link carries those that follow it, and a member's place in its batch.
	headers := len(record.Headers) + following
	if c.place.isMember {
		headers += len(c.place.headers())
	}
	if headers > wire.MaxHeaders {
		return fmt.Errorf("shareq: in its turn the link %q would have %d headers, over the limit of %d", link.kind, headers, wire.MaxHeaders)
	}
	c.first.Headers = append(c.first.Headers, wire.LinkHeader(record, o.after))
	return nil
}

// delay moves the earliest start on to the next link.
func (c *chainBuilder) delay(link *enqueueOptions) {
	if link.after > 0 && !c.earliest.IsZero() {
		c.earliest = c.earliest.Add(link.after)
	}
	if link.at.After(c.earliest) { // After has set this too, from now
		c.earliest = link.at
	}
}
