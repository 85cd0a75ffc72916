package web

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shareq-go/shareq/inspect"
)

// firstSampleWait is how long a page waits for a queue's first figures before it goes without.
const firstSampleWait = 500 * time.Millisecond

type overview struct {
	Trouble *problem // with the search for queues
	Cards   []card   // those in trouble first

	Bad, Warned []card
}

type card struct {
	Queue *queue
	queueState
}

// Others counts the queues in which no trouble is known.
func (o overview) Others() int { return len(o.Cards) - len(o.Bad) - len(o.Warned) }

func loadOverview(ctx context.Context, r *request) (overview, error) {
	err := r.handler.refreshQueues(ctx, len(r.Queues()) == 0)
	r.awaitSamples(ctx, r.Queues()...)
	o := overview{Trouble: problemOf(err)}
	var others []card
	for _, q := range r.Queues() {
		switch c := (card{Queue: q, queueState: q.State()}); c.Tone {
		case toneBad:
			o.Bad = append(o.Bad, c)
		case toneWarning:
			o.Warned = append(o.Warned, c)
		default:
			others = append(others, c)
		}
	}
	o.Cards = slices.Concat(o.Bad, o.Warned, others)
	return o, nil
}

func (r *request) awaitSamples(ctx context.Context, queues ...*queue) {
	ctx, cancel := context.WithTimeout(ctx, firstSampleWait)
	defer cancel()
	var tries []<-chan struct{}
	for _, q := range queues {
		tries = append(tries, r.handler.watch(q))
	}
	for _, tried := range tries {
		select {
		case <-tried:
		case <-ctx.Done():
		}
	}
}

// lookups is how many queues are asked about a job at once, each for up to lookupTimeout.
const lookups, lookupTimeout = 4, time.Minute

// found is what the queues know of one id.
type found struct {
	ID      string
	Answers []answer // of those that know it, or cannot say
}

type answer struct {
	Queue   *queue
	Job     inspect.JobStatus
	Trouble *problem
}

func loadFind(ctx context.Context, r *request) (found, error) {
	id, err := r.jobID()
	if err != nil {
		return found{}, err
	}
	if err := r.handler.refreshQueues(ctx, len(r.Queues()) == 0); len(r.Queues()) == 0 && err != nil {
		return found{}, err
	}
	queues := r.Queues()
	answers := make([]answer, len(queues))
	var asking errgroup.Group
	asking.SetLimit(lookups)
	for i, q := range queues {
		asking.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
			defer cancel()
			job, err := q.inspector.Job(ctx, id)
			answers[i] = answer{q, job, problemOf(err)}
			return nil
		})
	}
	result := found{ID: id}
	err = asking.Wait()
	for _, a := range answers {
		if a.Trouble != nil || a.Job.State != inspect.JobUnknown || !a.Job.ExpiredAt.IsZero() {
			result.Answers = append(result.Answers, a)
		}
	}
	return result, err
}

func (r *request) jobID() (string, error) {
	id := r.param("id")
	if id == "" || len(id) > maxTermBytes {
		return "", refuse(http.StatusBadRequest, fmt.Sprintf("A job's id has 1 to %d bytes.", maxTermBytes), "Type or paste the id that enqueueing the job returned.")
	}
	return id, nil
}
