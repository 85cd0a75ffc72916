package inspect

import (
	"cmp"
	"context"
	"slices"
	"time"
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
	roll, err := in.queue.Orders.CallRoll(ctx)
	if err != nil {
		return Workers{}, err
	}
	workers := Workers{Silent: roll.Silent}
	for _, report := range roll.Reports {
		w := Worker{Name: report.Worker, StartedAt: report.StartedAt, Slots: report.Slots, Draining: report.Draining, Running: report.Running}
		for _, job := range report.Jobs {
			w.Jobs = append(w.Jobs, RunningJob(job))
		}
		workers.Answered = append(workers.Answered, w)
	}
	slices.SortFunc(workers.Answered, func(a, b Worker) int { return cmp.Or(b.StartedAt.Compare(a.StartedAt), cmp.Compare(a.Name, b.Name)) })
	return workers, nil
}
