package inspect

import (
	"context"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
)

// DeadLetterPage returns a page of what [Inspector.DeadLetters] yields, newest first, and the
// cursor of the next, or "". It passes over letters that it cannot read.
//
// The first call reads all letters, and keeps 24 bytes for each. Later ones read what is new and
// the page's own. A filter of headers or error text also reads the letters that it rules out.
func (in *Inspector) DeadLetterPage(ctx context.Context, filter Filter, page Page) (letters []Letter, next string, err error) {
	opened, err := page.open("dead letters")
	if err != nil {
		return nil, "", err
	}
	view, err := in.viewLettersFor(ctx, filter)
	if err == nil {
		err = view.count(ctx)
	}
	if err != nil {
		return nil, "", err
	}
	return indexed[Letter]{
		candidates: func(visit func(sortKey)) error {
			view.eachCandidate(filter, visit)
			return nil
		},
		parse: func(record *kgo.Record) (Letter, bool, error) {
			box := view.boxes[slices.IndexFunc(view.boxes, func(box *mailbox) bool { return box.topic == record.Topic })]
			letter, passes, err := view.sift(ctx, box, record, filter)
			if errors.Is(err, ErrUnreadable) || !passes {
				return Letter{}, false, nil
			}
			opened.keep(&letter.Message)
			return letter.Letter, true, err
		},
	}.read(ctx, in.client, opened)
}

// eachCandidate visits the letters that the census does not rule out.
func (v *letterView) eachCandidate(filter Filter, visit func(sortKey)) {
	var ids []uint32
	for _, id := range filter.IDs {
		ids = append(ids, hashID(id))
	}
	for _, box := range v.boxes {
		counted := v.tallies[box.topic]
		allowed := make([]bool, len(counted.causes))
		for i, cause := range counted.causes {
			allowed[i] = i == unknownCause || filter.allowsCause(cause)
		}
		box.eachCounted(counted, filter, func(partition int32, l *countedLetter) {
			if allowed[l.cause] && (filter.IDs == nil || l.byBroker || slices.Contains(ids, l.id)) && filter.allowsMicros(l.failedAt) {
				visit(sortKey{-l.failedAt, box.topic, partition, l.offset})
			}
		})
	}
}

// eachCounted visits the mailbox's letters in the filter's LetterState, the newest of each partition first.
func (box *mailbox) eachCounted(counted tally, filter Filter, visit func(partition int32, l *countedLetter)) {
	for _, span := range box.spans {
		letters := counted.letters[span.Partition]
		for i := len(letters) - 1; i >= 0; i-- {
			if l := &letters[i]; l.offset < span.End && box.wants(filter, span.Partition, l.offset) && (!l.byBroker || !counted.twins.has(span.Partition, l.offset)) {
				visit(span.Partition, l)
			}
		}
	}
}
