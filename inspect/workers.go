package inspect

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq/internal/control"
	"github.com/shareq-go/shareq/internal/idle"
	"github.com/shareq-go/shareq/internal/kafkalog"
)

const (
	answerPatience = 3 * time.Second
	answerPoll     = 20 * time.Millisecond
)

// Workers is the answers to [Inspector.Workers].
type Workers struct {
	Answered []Worker // the newest first

	// Silent counts the group's other members. They have died, are frozen or cannot reach the
	// control topic. One that has had no word of that topic for 8 seconds starts no job.
	Silent int
}

// Worker is one worker, as far as it works this queue.
type Worker struct {
	Name      string // host:process:letters, as in a job's attempts
	StartedAt time.Time
	Slots     int
	Draining  bool
	Running   int
	Jobs      []RunningJob // up to 1,000 of those, the longest running first
}

// RunningJob is a job whose handler has been called.
type RunningJob struct {
	ID, Kind    string
	Attempt     int
	StartedAt   time.Time
	Done, Total int64 // as given to SetProgress
}

// Workers asks the workers what they are running now. It waits up to three seconds for
// the last of them. Each that answers has read all cancellations and pauses made before.
func (in *Inspector) Workers(ctx context.Context) (Workers, error) {
	view, err := in.readOrders(ctx, kmsg.ACLOperationWrite)
	if err != nil {
		return Workers{}, err
	}
	members, err := in.members(ctx, in.names.Group, in.names.Queue)
	if err != nil {
		return Workers{}, err
	}
	unread, before := kafkalog.Span{Partition: control.Reports}, view.Progress().End
	if unread.Start, err = kafkalog.End(ctx, in.client, in.names.Control, control.Reports); err != nil {
		return Workers{}, err
	}
	if err := in.orders.Write(ctx, control.Orders, control.RollCall()); err != nil {
		return Workers{}, err
	}
	reports := map[string]control.Report{}
	for deadline := time.Now().Add(answerPatience); len(reports) < members.workers && time.Now().Before(deadline); unread.Start = unread.End {
		if !idle.Sleep(ctx, answerPoll) {
			return Workers{}, ctx.Err()
		}
		if unread.End, err = kafkalog.End(ctx, in.client, in.names.Control, control.Reports); err != nil {
			return Workers{}, err
		}
		for record, err := range kafkalog.Read(ctx, in.client, in.names.Control, unread) {
			if err != nil {
				return Workers{}, err
			}
			if report, ok := control.ParseReport(record); ok && report.RollCall > before {
				reports[report.Worker] = report
			}
		}
	}
	workers := Workers{Silent: max(members.workers-len(reports), 0)}
	for _, report := range reports {
		w := Worker{Name: report.Worker, StartedAt: report.StartedAt, Slots: report.Slots, Draining: report.Draining, Running: report.Running}
		for _, job := range report.Jobs {
			w.Jobs = append(w.Jobs, RunningJob(job))
		}
		workers.Answered = append(workers.Answered, w)
	}
	slices.SortFunc(workers.Answered, func(a, b Worker) int { return cmp.Or(b.StartedAt.Compare(a.StartedAt), cmp.Compare(a.Name, b.Name)) })
	return workers, nil
}
