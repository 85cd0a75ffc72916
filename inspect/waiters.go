package inspect

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/wait"
)

// Waiter is a job that a gate holds back. Its Attempt is the number of attempts that were spent.
type Waiter struct {
	shareq.Message
	GateType, Rule, GateKey string // as Type, Rule and Key in [Gate]
	Since                   time.Time
	Error                   string // of the last failure, if any
}

// Waiters returns a page of the jobs that wait at gates, and the cursor of the next, or "". Those
// of one gate are in the order in which they came. The filter's times bound when a job was enqueued.
// It reads as [Inspector.Gates] does, and then the page's own jobs and those that the filter rules out.
func (in *Inspector) Waiters(ctx context.Context, filter Filter, page Page) (waiters []Waiter, next string, err error) {
	opened, err := page.open("waiters")
	if err == nil {
		err = filter.checkPlain("jobs at gates")
	}
	if err == nil {
		err = in.checkGates(ctx)
	}
	if err != nil {
		return nil, "", err
	}
	return indexed[Waiter]{
		candidates: func(visit func(sortKey)) error {
			return in.readGates(ctx, func() error {
				return in.gates.EachWaiter(ctx, func(partition int32, offset int64) {
					visit(sortKey{offset, in.names.Gates, partition, offset}) // memory has no time of a waiter
				})
			})
		},
		parse: func(record *kgo.Record) (Waiter, bool, error) {
			s := wait.EntryOf(record)
			w := Waiter{Message: in.message(s.Job.Job), GateType: s.Rule.Type.String(), Rule: s.Rule.Name, GateKey: s.Key, Since: s.Since, Error: s.Job.Error}
			w.Attempt = s.Job.Attempts
			passes := filter.matchesJob(w.Kind, w.ID, w.Error, w.EnqueuedAt) && filter.matchesHeaders(&w.Message)
			if passes {
				opened.keep(&w.Message)
			}
			return w, passes, nil
		},
	}.read(ctx, in.client, opened)
}
