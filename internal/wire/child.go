package wire

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	headerParent   = "shareq-parent"
	headerAncestor = "shareq-ancestor"
	headerJournal  = "shareq-journal"

	// HeaderOrigin is the same in each record of a job that its producer may send twice, so that its steps keep their keys.
	HeaderOrigin = "shareq-origin"
	// HeaderHeldKey is a hash of the key of a job that waits for this one, in an ordered queue.
	HeaderHeldKey = "shareq-held-key"

	// lostJournal stands for the steps of a job whose payload is left out. It is a journal.Journal.
	lostJournal = `{"lost":true,"may_repeat":true}`
)

// Parent is the job with steps that has called a child, and the child's place in that call.
type Parent struct {
	ID    string
	Job   uint64 // its [Identity.Hash]
	Call  int64  // when the call began, in Unix milliseconds, which no other call of the job shares
	Index int
}

func (p *Parent) String() string {
	return strconv.FormatUint(p.Job, 10) + "," + strconv.FormatInt(p.Call, 10) + "," + strconv.Itoa(p.Index) + "," + p.ID
}

func (t *trailer) parent() *Parent {
	text := t.text(headerParent)
	if text == "" {
		return nil
	}
	if parts := strings.SplitN(text, ",", 4); len(parts) == 4 {
		job, jobErr := strconv.ParseUint(parts[0], 10, 64)
		call, callErr := strconv.ParseInt(parts[1], 10, 64)
		index, indexErr := strconv.ParseUint(parts[2], 10, 31)
		if jobErr == nil && callErr == nil && indexErr == nil {
			return &Parent{ID: parts[3], Job: job, Call: call, Index: int(index)}
		}
	}
	t.check(headerParent, fmt.Errorf("%.80q is not job,call,index,id", text))
	return nil
}

func (t *trailer) ancestors() (ids []string) {
	for _, h := range t.headers {
		if h.Key == headerAncestor {
			ids = append(ids, string(h.Value))
		}
	}
	return ids
}

// Child returns the job that this one starts with a record. It has the same birth, so the cancellations
// that cover this job by its id or its tenant cover the child too.
func (c *Copy) Child(record *kgo.Record, call time.Time, index int) *Copy {
	child := &Copy{Job: Job{Key: record.Key, Value: record.Value, Headers: record.Headers}, Birth: c.Born()}
	child.inherit(c)
	child.Source, child.EnqueuedAt, child.ReadyAt = c.Source, call, time.UnixMilli(call.UnixMilli())
	child.Rekeyed = c.Rekeyed || !bytes.Equal(child.Key, c.Key)
	child.Parent = &Parent{ID: c.ID, Job: c.Identity().Hash(), Call: call.UnixMilli(), Index: index}
	child.Ancestors = slices.Clone(c.Ancestors)
	if c.ChainID != "" {
		child.Ancestors = append(child.Ancestors, c.ChainID)
	}
	child.Ancestors = append(child.Ancestors, c.ID)
	_ = child.readHeaders(nil, "") // the worker that gets it finds the error again
	return child
}

// inherit gives a child or a later link the tenant and the priority of the job that starts it, unless it has its own.
func (c *Copy) inherit(from *Copy) {
	if tenant := from.Tenant(); tenant != "" && c.Tenant() == "" {
		c.Headers = append(slices.Clip(c.Headers), header(HeaderTenant, tenant))
	}
	if from.Priority != 0 && !slices.ContainsFunc(c.Headers, func(h kgo.RecordHeader) bool { return isHeader(h, HeaderPriority) }) {
		c.Headers = append(slices.Clip(c.Headers), PriorityHeader(int(from.Priority)))
	}
}

// Origin returns the value of [HeaderOrigin], or "".
func (j *Job) Origin() string {
	if i := slices.IndexFunc(j.Headers, func(h kgo.RecordHeader) bool { return h.Key == HeaderOrigin }); i >= 0 {
		return string(j.Headers[i].Value)
	}
	return ""
}

// HeldKey returns the header for a key.
func HeldKey(key []byte) kgo.RecordHeader {
	return header(HeaderHeldKey, strconv.FormatUint(uint64(hashOf(string(key))), 16))
}
