package letters

import (
	"context"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/jobview"
	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/status"
)

// List implements [jobview.LetterSource]. It passes over letters that it cannot read.
func (s *Store) List(ctx context.Context, filter *jobview.Filter) (jobview.Indexed, error) {
	v, err := s.counted(ctx)
	return jobview.Indexed{
		Candidates: func(visit func(jobview.Key)) error {
			for _, box := range v.boxes {
				v.eachCandidate(box, filter, visit)
			}
			return nil
		},
		Parse: func(record *kgo.Record, _ jobview.Key) (*jobview.Job, error) {
			box := v.boxes[slices.IndexFunc(v.boxes, func(box *mailbox) bool { return box.topic == record.Topic })]
			return v.stateOf(ctx, box, record, filter)
		},
	}, err
}

// Find implements [jobview.LetterSource].
func (s *Store) Find(ctx context.Context, ids []string) (map[string]*jobview.Job, error) {
	v, err := s.counted(ctx)
	if err != nil {
		return nil, err
	}
	filter, found := &jobview.Filter{IDs: jobview.SetOf(ids), States: anyState}, map[string]*jobview.Job{}
	for _, box := range v.boxes {
		offsets := map[int32][]int64{}
		v.eachCandidate(box, filter, func(key jobview.Key) { offsets[key.Partition] = append(offsets[key.Partition], key.Offset) })
		for partition, wanted := range offsets {
			slices.Sort(wanted)
			for record, err := range kafkalog.Pick(ctx, v.queue.Client, box.topic, partition, wanted) {
				var job *jobview.Job
				if err == nil {
					job, err = v.stateOf(ctx, box, record, filter)
				}
				if err != nil {
					return nil, err
				}
				if job != nil && outranks(job, found[job.ID]) {
					found[job.ID] = job.Detach(0)
				}
			}
		}
	}
	return found, nil
}

// outranks prefers a pending letter to one that was replayed, and then the later.
func outranks(letter, other *jobview.Job) bool {
	if other == nil || letter.State != other.State {
		return other == nil || letter.State == status.Dead
	}
	return !letter.At.Before(other.At)
}

// stateOf returns nil for a record that is no letter, or does not pass the filter.
func (v *Snapshot) stateOf(ctx context.Context, box *mailbox, record *kgo.Record, filter *jobview.Filter) (*jobview.Job, error) {
	letter, passes, err := v.sift(ctx, box, record, filter)
	if errors.Is(err, ErrUnreadable) || !passes {
		return nil, nil
	}
	return letter.State(), err
}

// eachCandidate visits the letters that the census does not rule out.
func (v *Snapshot) eachCandidate(box *mailbox, filter *jobview.Filter, visit func(jobview.Key)) {
	ids := map[uint32]bool{}
	for id := range filter.IDs {
		ids[hashID(id)] = true
	}
	counted := v.tallies[box.topic]
	allowed := make([]bool, len(counted.causes))
	for i, cause := range counted.causes {
		allowed[i] = i == unknownCause || (filter.Kinds.Allows(cause.Kind) && filter.Reasons.Allows(cause.Reason) && filter.Causes.Allows(cause))
	}
	for _, span := range box.spans {
		letters := counted.letters[span.Partition]
		for i := len(letters) - 1; i >= 0; i-- { // the newest first, which spares a page its sorting
			l := &letters[i]
			mayHaveID := filter.IDs == nil || l.byBroker || ids[l.id]
			if allowed[l.cause] && mayHaveID && filter.AllowsMicros(l.failedAt) && box.has(counted, filter, span, l) {
				visit(jobview.Key{Micros: -l.failedAt, Name: box.topic, Partition: span.Partition, Offset: l.offset})
			}
		}
	}
}

// has reports whether a letter of the census is in the mailbox, and in one of the filter's states.
func (box *mailbox) has(counted tally, filter *jobview.Filter, span kafkalog.Span, l *countedLetter) bool {
	return l.offset < span.End && box.wants(filter, span.Partition, l.offset) && (!l.byBroker || !counted.twins.has(span.Partition, l.offset))
}
