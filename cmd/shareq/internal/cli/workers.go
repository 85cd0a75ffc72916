package cli

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/shareq-go/shareq/inspect"
)

type workerJSON struct {
	Name      string        `json:"name"`
	StartedAt time.Time     `json:"started_at"`
	Slots     int           `json:"slots"`
	Draining  bool          `json:"draining"`
	Running   int           `json:"running"`
	Jobs      []runningJSON `json:"jobs"`
}

type runningJSON struct {
	ID        string    `json:"id"`
	Kind      string    `json:"kind"`
	Attempt   int       `json:"attempt"`
	StartedAt time.Time `json:"started_at"`
	Done      int64     `json:"done,omitempty"`
	Total     int64     `json:"total,omitempty"`
}

func newWorkerJSON(w inspect.Worker) workerJSON {
	worker := workerJSON{w.Name, w.StartedAt, w.Slots, w.Draining, w.Running, []runningJSON{}}
	for _, job := range w.Jobs {
		worker.Jobs = append(worker.Jobs, runningJSON(job))
	}
	return worker
}

func (a *app) workersCommand() *cobra.Command {
	limit := 10
	cmd := onQueue(&cobra.Command{
		Use:     "workers [QUEUE]",
		Short:   "List the workers, with the jobs that they are running now",
		Example: `  shareq workers mail`,
	}, func(ctx context.Context, in *inspect.Inspector) error {
		workers, err := in.Workers(ctx)
		if err != nil {
			return err
		}
		defer a.noteSilent(workers)
		if len(workers.Answered)+workers.Silent == 0 && !a.json {
			a.notef("No worker is in the group.")
		}
		t := a.table("WORKER", "UP", "RUNNING", "JOB", "KIND", "ATTEMPT", "FOR", "PROGRESS")
		for _, w := range workers.Answered {
			if !a.json {
				addWorkerRows(t, w, limit)
			} else if err := printJSON(&a.console, newWorkerJSON(w)); err != nil {
				return err
			}
		}
		return t.flush()
	})
	cmd.Flags().Var(parsedFlag(&limit, parseCount), "limit", "show this `number` of each worker's longest running jobs in the table, or all for 0 (default 10)")
	return cmd
}

func addWorkerRows(t *table, w inspect.Worker, limit int) {
	since := func(start time.Time) string { return max(time.Since(start), 0).Round(time.Second).String() }
	worker := []string{w.Name, since(w.StartedAt), fmt.Sprintf("%d of %d", w.Running, w.Slots)}
	if w.Draining {
		worker[1] += ", stopping"
	}
	if len(w.Jobs) == 0 {
		t.row(append(worker, "-", "-", "-", "-", "-")...)
	}
	for _, job := range w.Jobs[:min(len(w.Jobs), cmp.Or(limit, len(w.Jobs)))] {
		t.row(append(worker, job.ID, cmp.Or(job.Kind, "-"), strconv.Itoa(job.Attempt), since(job.StartedAt), formatProgress(job.Done, job.Total))...)
		worker = []string{"", "", ""}
	}
}

func (a *app) noteSilent(workers inspect.Workers) {
	if workers.Silent > 0 {
		a.notef("No answer from %s. One that cannot read the control topic starts no job after 8 s; one that has died leaves the group within a minute.",
			count(workers.Silent, "worker"))
	}
}
