package wire

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"iter"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// HeaderThen holds a later link of a chain, as JSON. A job has one for each, in their order.
const HeaderThen = "shareq-then"

type link struct {
	Key     []byte       `json:"key"`
	Value   []byte       `json:"value"`
	Headers []linkHeader `json:"headers"`
	After   int64        `json:"after_ms,omitempty"` // from the success of the link before
}

type linkHeader struct {
	Name  string `json:"name"`
	Value []byte `json:"value"`
}

// LinkHeader returns the header that carries a record as a later link.
func LinkHeader(record *kgo.Record, after time.Duration) kgo.RecordHeader {
	l := link{Key: record.Key, Value: record.Value, After: (after + time.Millisecond - 1).Milliseconds()}
	for _, h := range record.Headers {
		l.Headers = append(l.Headers, linkHeader{h.Key, h.Value})
	}
	data, _ := json.Marshal(l) // it always encodes
	return kgo.RecordHeader{Key: HeaderThen, Value: data}
}

func isLink(h kgo.RecordHeader) bool {
	return isHeader(h, HeaderThen) && len(bytes.TrimSpace(h.Value)) > 0
}

// readLink refuses a link without an id, which would have the position of the first for one.
func readLink(data []byte) (l link, job Job, err error) {
	if json.Unmarshal(data, &l) != nil { // whose error may quote the payload
		return l, job, errors.New("it is not the JSON of a link")
	}
	job = Job{Key: l.Key, Value: l.Value}
	hasID := false
	for _, each := range l.Headers {
		h := kgo.RecordHeader{Key: each.Name, Value: each.Value}
		if isHeader(h, HeaderThen) || isBatchHeader(h) {
			return l, job, errors.New("a link has a chain or a batch of its own")
		}
		hasID = hasID || (isHeader(h, HeaderID) && len(bytes.TrimSpace(h.Value)) > 0)
		job.Headers = append(job.Headers, h)
	}
	switch {
	case !hasID:
		return l, job, errors.New("a link has no " + HeaderID)
	case l.After < 0 || l.After > int64(1<<63-1)/int64(time.Millisecond):
		return l, job, errors.New("a link's after_ms is out of range")
	}
	return l, job, nil
}

// NextLink returns the job that follows this one's success at a time, or nil. It has the
// same birth and source, the rest of the chain, and this one's place in a batch or a call.
func (c *Copy) NextLink(now time.Time) *Copy {
	if !c.Chained {
		return nil
	}
	var next *Copy
	var after time.Duration
	for _, h := range c.Headers {
		switch {
		case !isLink(h):
		case next == nil:
			l, job, _ := readLink(h.Value) // Chained says that it can be read
			next, after = &Copy{Job: job, Birth: c.Born()}, time.Duration(l.After)*time.Millisecond
		default:
			next.Headers = append(next.Headers, h)
		}
	}
	for _, h := range c.Headers {
		if h.Key == HeaderOrigin || h.Key == HeaderHeldKey {
			next.Headers = append(next.Headers, h)
		}
	}
	next.inherit(c)
	if c.Batch.IsMember() {
		next.Headers = append(next.Headers, c.Batch.MemberHeaders()...)
	}
	next.Source, next.EnqueuedAt, next.ChainID = c.Source, c.EnqueuedAt, cmp.Or(c.ChainID, c.ID)
	next.Parent, next.Ancestors = c.Parent, c.Ancestors
	next.Rekeyed = c.Rekeyed || !bytes.Equal(next.Key, c.Key)
	_ = next.readHeaders(nil, "") // the worker that gets it finds the error again
	if due := now.Add(after); after > 0 && due.After(next.Due) {
		next.Due = due
	}
	// Gates tell links apart by this, even those with one id.
	next.ReadyAt = time.UnixMilli(max(now.UnixMilli(), c.ReadyAt.UnixMilli()+1))
	return next
}

// LaterLinks yields the jobs that are to follow this one.
func (c *Copy) LaterLinks() iter.Seq[*Copy] {
	return func(yield func(*Copy) bool) {
		for next := c.NextLink(time.Time{}); next != nil; next = next.NextLink(time.Time{}) {
			if !yield(next) {
				return
			}
		}
	}
}
