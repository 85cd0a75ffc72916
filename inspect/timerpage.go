package inspect

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq/internal/wait"
	"github.com/shareq-go/shareq/internal/wait/waitlog"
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
	var ids wire.IDSet
	for _, id := range filter.IDs {
		ids.Add(id)
	}
	return indexed[Timer]{
		candidates: in.timerCandidates(ctx, func(t waitlog.Listed) bool {
			return (filter.Wait == WaitAny || (!t.Lease && t.Retrying == (filter.Wait == WaitRetrying))) &&
				(filter.IDs == nil || ids.MayHave(t.Tag)) &&
				(filter.Kinds == nil || slices.ContainsFunc(filter.Kinds, t.MayHaveKind))
		}),
		parse: func(record *kgo.Record) (Timer, bool, error) {
			entry, ok := wait.TimerOf(record)
			if !ok {
				return Timer{}, false, nil
			}
			t, _ := in.parseTimer(entry)
			if ok = t.State != timerCancelled && filter.matchesTimer(&t, entry.Lease); ok {
				opened.keep(&t.Message)
			}
			return t, ok, nil
		},
	}.read(ctx, in.client, opened)
}

func (in *Inspector) timerCandidates(ctx context.Context, may func(waitlog.Listed) bool) func(visit func(sortKey)) error {
	return func(visit func(sortKey)) error {
		return in.readTimers(ctx, func() error {
			return in.timers.List(ctx, func(t waitlog.Listed) {
				if may(t) {
					visit(sortKey{t.Due, in.names.Timers, t.Partition, t.Ref.Offset()})
				}
			})
		})
	}
}
