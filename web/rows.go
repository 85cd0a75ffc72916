package web

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
)

// row is a job in a list.
type row struct {
	ID, Kind    string
	State       inspect.JobState
	Args        string
	Error, Note string
	Attempts    int
	At          time.Time
	Done, Total int64
}

func (r *request) rowOf(m *shareq.Message, state inspect.JobState, at time.Time, errorText string) row {
	shown := r.redact(Payload{Kind: m.Kind, Args: m.Value})
	return row{ID: m.ID, Kind: m.Kind, State: state, Args: string(shown.Args), Error: errorText, Attempts: m.Attempt, At: at}
}

func readQueued(ctx context.Context, r *request, filter inspect.Filter, page inspect.Page) (rows []row, next string, err error) {
	jobs, next, err := r.Queue.inspector.QueuedJobs(ctx, filter, page)
	for _, job := range jobs {
		row := r.rowOf(&job.Message, job.State, job.EnqueuedAt, job.Error)
		if job.MayHaveEnded {
			row.Note = "May be running, or have just ended"
		}
		rows = append(rows, row)
	}
	return rows, next, err
}

// maxRunningRows bounds a list that has no pages, since it is another at every look.
const maxRunningRows = 500

func readRunning(ctx context.Context, r *request, filter inspect.Filter, _ inspect.Page) (rows []row, next string, err error) {
	if filter.Headers != nil || filter.ErrorText != "" || filter.Causes != nil {
		return nil, "", badInput("Running jobs can be searched only by id and kind.")
	}
	workers, err := r.Queue.inspector.Workers(ctx)
	for _, worker := range workers.Answered {
		for _, job := range worker.Jobs {
			if (filter.IDs == nil || filter.IDs[0] == job.ID) && (filter.Kinds == nil || filter.Kinds[0] == job.Kind) {
				rows = append(rows, row{
					ID: job.ID, Kind: job.Kind, State: inspect.JobRunning, Note: "On " + worker.Name,
					Attempts: job.Attempt, At: job.StartedAt, Done: job.Done, Total: job.Total,
				})
			}
		}
	}
	if workers.Silent > 0 {
		err = refuse(http.StatusOK, "Jobs may be missing here, since no answer came from "+count(workers.Silent, "worker")+".", "See the Workers page.")
	}
	slices.SortStableFunc(rows, func(a, b row) int { return a.At.Compare(b.At) })
	return rows[:min(len(rows), maxRunningRows)], "", err
}

func readTimers(ctx context.Context, r *request, filter inspect.Filter, page inspect.Page) (rows []row, next string, err error) {
	timers, next, err := r.Queue.inspector.TimerPage(ctx, filter, page)
	for _, timer := range timers {
		row := r.rowOf(&timer.Message, inspect.JobScheduled, timer.Due, timer.Error)
		switch {
		case timer.State == inspect.TimerPaused:
			row.State = inspect.JobPaused
		case timer.State == inspect.TimerDue:
			row.State, row.Note = inspect.JobQueued, "Due, and waiting for a worker"
		case filter.Wait == inspect.WaitRetrying:
			row.State = inspect.JobRetrying
		}
		rows = append(rows, row)
	}
	return rows, next, err
}

func readWaiters(ctx context.Context, r *request, filter inspect.Filter, page inspect.Page) (rows []row, next string, err error) {
	waiters, next, err := r.Queue.inspector.Waiters(ctx, filter, page)
	for _, waiter := range waiters {
		row := r.rowOf(&waiter.Message, inspect.JobWaiting, waiter.Since, waiter.Error)
		row.Note = strings.TrimSpace("Gate: " + waiter.GateType + " " + waiter.Rule)
		if key := r.redactGateKey(waiter.GateKey); key != "" {
			row.Note += ", key " + key
		}
		rows = append(rows, row)
	}
	return rows, next, err
}

func (r *request) redactGateKey(key string) string {
	return string(r.redact(Payload{Key: []byte(key)}).Key)
}

func readLetters(ctx context.Context, r *request, filter inspect.Filter, page inspect.Page) (rows []row, next string, err error) {
	letters, next, err := r.Queue.inspector.DeadLetterPage(ctx, filter, page)
	for _, letter := range letters {
		row := r.rowOf(&letter.Message, inspect.JobDead, letter.FailedAt, letter.Error)
		if letter.Error == "" {
			row.Note = explainReason(letter.Reason)
		}
		rows = append(rows, row)
	}
	return rows, next, err
}

func readFinished(ctx context.Context, r *request, filter inspect.Filter, page inspect.Page) (rows []row, next string, err error) {
	if filter.Headers != nil {
		return nil, "", badInput("Finished jobs cannot be searched by header.")
	}
	jobs, next, err := r.Queue.inspector.FinishedJobs(ctx, filter, page)
	for _, job := range jobs {
		row := row{ID: job.ID, Kind: job.Kind, State: job.State, At: job.UpdatedAt}
		if job.State != inspect.JobSucceeded {
			row.Error = job.Error
		}
		if len(job.Attempts) > 0 {
			last := job.Attempts[len(job.Attempts)-1]
			if row.Attempts = last.Number; !last.EndedAt.IsZero() {
				row.Note = "Ran for " + duration(last.EndedAt.Sub(last.StartedAt))
			}
		}
		rows = append(rows, row)
	}
	return rows, next, err
}
