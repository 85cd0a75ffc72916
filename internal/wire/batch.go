package wire

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"strconv"

	"github.com/twmb/franz-go/pkg/kgo"
)

// The headers of a batch's members, and of its callback.
const (
	HeaderBatch      = "shareq-batch"
	HeaderBatchIndex = "shareq-batch-index"
	HeaderBatchSize  = "shareq-batch-size"

	// headerBatchCounts is added to the callback once every member has ended.
	headerBatchCounts = "shareq-batch-counts"
)

// MaxBatchMembers bounds what an owner keeps of one batch, which is a byte for each.
const MaxBatchMembers = 10_000_000

// Batch is what a handler sees of its job's batch. It converts to a shareq.Batch.
type Batch struct {
	ID                                  string
	Succeeded, Dead, Cancelled, Skipped int
}

// Ended returns how many members have ended.
func (b Batch) Ended() int { return b.Succeeded + b.Dead + b.Cancelled + b.Skipped }

// CountsHeader returns the header that lets a callback run.
func (b Batch) CountsHeader() kgo.RecordHeader {
	return kgo.RecordHeader{Key: headerBatchCounts, Value: fmt.Appendf(nil, "%d,%d,%d,%d", b.Succeeded, b.Dead, b.Cancelled, b.Skipped)}
}

// BatchRole is a job's part in a batch. Its methods may be called on nil, which is no part.
type BatchRole struct {
	Batch
	Index   int  // of a member; -1 for the callback
	Size    int  // of the callback; -1 for a member
	Counted bool // the callback has its counts
}

// IsMember reports whether the job's end counts towards a batch.
func (r *BatchRole) IsMember() bool { return r != nil && r.Index >= 0 }

// AwaitsMembers reports whether the job is a callback that has yet to wait at its gate.
func (r *BatchRole) AwaitsMembers() bool { return r != nil && r.Size >= 0 && !r.Counted }

// MemberHeaders returns the headers that make a job this member.
func (r *BatchRole) MemberHeaders() []kgo.RecordHeader {
	return []kgo.RecordHeader{header(HeaderBatch, r.ID), header(HeaderBatchIndex, strconv.Itoa(r.Index))}
}

// View returns what a handler sees.
func (r *BatchRole) View() Batch {
	if r == nil {
		return Batch{}
	}
	return r.Batch
}

func isBatchHeader(h kgo.RecordHeader) bool {
	return isHeader(h, HeaderBatch) || isHeader(h, HeaderBatchIndex) || isHeader(h, HeaderBatchSize) || isHeader(h, headerBatchCounts)
}

// readBatch returns nil with any error, and if all of a batch's headers are blank.
func readBatch(headers []kgo.RecordHeader) (*BatchRole, error) {
	r := &BatchRole{Index: -1, Size: -1}
	var problem error
	for _, h := range headers {
		var err error
		switch value := bytes.TrimSpace(h.Value); {
		case len(value) == 0:
		case isHeader(h, HeaderBatch):
			r.ID, err = readName(value)
		case isHeader(h, HeaderBatchIndex):
			r.Index, err = readCount(value, MaxBatchMembers-1)
		case isHeader(h, HeaderBatchSize):
			r.Size, err = readCount(value, MaxBatchMembers)
		case isHeader(h, headerBatchCounts):
			_, err = fmt.Sscanf(string(value), "%d,%d,%d,%d", &r.Succeeded, &r.Dead, &r.Cancelled, &r.Skipped)
			r.Counted = true
		}
		if err != nil {
			problem = cmp.Or(problem, fmt.Errorf("header %s: %w", h.Key, err))
		}
	}
	switch {
	case problem != nil || *r == BatchRole{Index: -1, Size: -1}:
		return nil, problem
	case r.ID == "" || (r.Index >= 0) == (r.Size >= 0):
		return nil, errors.New("a job of a batch has the header " + HeaderBatch + ", and either " + HeaderBatchIndex + " or " + HeaderBatchSize)
	}
	return r, nil
}

func readCount(value []byte, most int) (int, error) {
	n, err := strconv.Atoi(string(value))
	if err != nil || n < 0 || n > most {
		return 0, fmt.Errorf("%.20q is not a whole number from 0 to %d", value, most)
	}
	return n, nil
}
