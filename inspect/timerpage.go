package inspect

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq/internal/timer"
	"github.com/shareq-go/shareq/internal/wire"
)

// TimerPage returns a page of what [Inspector.Timers] yields, the soonest due first and
// paused ones last, and the cursor of the next, or "".
//
// The first call reads all timers, and keeps about 100 bytes for each. Later ones read what is new
// and the page's own. A filter of headers or error text also reads the timers that it rules out.
func (in *Inspector) TimerPage(ctx context.Context, filter Filter, page Page) (timers []Timer, next string, err error) {
	opened, err := page.open("timers")
	if err == nil {
		err = in.checkTimers(ctx, filter, kmsg.ACLOperationRead)
	}
	if err != nil {
		return nil, "", err
	}
	ids, kinds := namesOf(filter.IDs), namesOf(filter.Kinds)
	return indexed[Timer]{
		candidates: in.timerCandidates(ctx, func(t timer.Listed) bool {
			return (filter.Wait == WaitAny || (!t.Lease && t.Retrying == (filter.Wait == WaitRetrying))) &&
				(filter.IDs == nil || slices.ContainsFunc(ids, t.MayHaveID)) &&
				(filter.Kinds == nil || slices.ContainsFunc(kinds, t.MayHaveKind))
		}),
		parse: func(record *kgo.Record) (Timer, bool, error) {
			entry, ok := timer.EntryOf(record)
			if !ok {
				return Timer{}, false, nil
			}
			t, _ := in.parseTimer(entry)
			if ok = filter.matchesTimer(&t, entry.Lease); ok {
				opened.keep(&t.Message)
			}
			return t, ok, nil
		},
	}.read(ctx, in.client, opened)
}

func namesOf(texts []string) (names []timer.Name) {
	for _, text := range texts {
		names = append(names, timer.NameOf(text))
	}
	return names
}

func (in *Inspector) timerCandidates(ctx context.Context, may func(timer.Listed) bool) func(visit func(sortKey)) error {
	return func(visit func(sortKey)) error {
		return in.readTimers(ctx, func() error {
			return in.timers.List(ctx, in.client, in.names.Timers, func(t timer.Listed) {
				if may(t) {
					visit(sortKey{t.DueMicros, in.names.Timers, t.Partition, t.Offset})
				}
			})
		})
	}
}

// findInTimers returns the timers' jobs with an id, among them the later links of chains.
func (in *Inspector) findInTimers(ctx context.Context, id string) ([]*sighting, error) {
	name := timer.NameOf(id)
	found, _, err := indexed[*sighting]{
		candidates: in.timerCandidates(ctx, func(t timer.Listed) bool { return t.Chained || t.MayHaveID(name) }),
		parse: func(record *kgo.Record) (*sighting, bool, error) {
			entry, ok := timer.EntryOf(record)
			if !ok {
				return nil, false, nil
			}
			t, job := in.parseTimer(entry)
			s := sightingOfLink(&job, id, stateOfTimer[t.State])
			if s != nil {
				s.job.Key, s.job.Value, s.job.Headers = wire.Clone(s.job.Key, s.job.Value, s.job.Headers)
			}
			return s, s != nil, nil
		},
	}.read(ctx, in.client, openPage{limit: maxPageSize})
	return found, err
}
