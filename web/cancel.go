package web

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/display"
	"github.com/shareq-go/shareq/internal/jobview"
)

// countedJobs is the jobs of a cancellation, by id.
type countedJobs map[string][]countedJob

// countedJob has what tells a job from others with its id.
type countedJob struct{ kind, tenant string }

// cancelJobs cancels the very jobs that it has counted, by their ids. Only a batch, or a whole search
// that has too many, is cancelled by one match.
func cancelJobs(ctx context.Context, o *operation, opts inspect.ChangeOptions) (result inspect.ChangeResult, err error) {
	filter := o.filter()
	if filter.States == nil && filter.IDs == nil { // by id, it also finds a chain's later link
		filter.States = unfinished
	}
	jobs, more, err := o.Queue.inspector.Jobs(ctx, filter, inspect.Page{Limit: jobview.MaxPageSize, MaxValueBytes: 1})
	if err != nil {
		return result, err
	}
	var selection jobview.Selection
	counted := countedJobs{}
	for _, job := range jobs {
		if !job.State.Ended() {
			selection.Add(job.Kind, time.Time{})
			counted[job.ID] = append(counted[job.ID], countedJob{kind: job.Kind, tenant: job.Tenant})
		}
	}
	matches, err := o.matches(counted, more != "")
	if result.Matched = selection.Jobs; err != nil || selection.Jobs == 0 {
		return result, err
	}
	others := o.countInOtherStates(ctx, counted)
	o.update(func(p *operationProgress) {
		p.AtLeast, p.TakesAll, p.InOtherStates = more != "", matches[0].ID == "", others
	})
	if opts.Preview(inspect.Selection(selection)); !opts.Confirm(selection.Jobs) {
		return result, inspect.ErrDeclined
	}
	// Also if the write fails, since it may have arrived.
	o.update(func(p *operationProgress) { p.counted = counted })
	return result, o.Queue.inspector.Cancel(ctx, matches...)
}

func (o *operation) matches(counted countedJobs, hasMore bool) (matches []inspect.Match, err error) {
	isWholeBatch := o.Search.Batch != "" && o.Search == search{Batch: o.Search.Batch}
	switch {
	case o.Listing.states == nil && o.Search.IsMatch() && (hasMore || isWholeBatch):
		match, err := o.Search.match()
		return []inspect.Match{match}, err
	case hasMore:
		return nil, refuse(http.StatusBadRequest, "Over "+display.Count(jobview.MaxPageSize, "job")+" match, which is too many to cancel one by one.",
			"Narrow the search. Or search by kind, tenant, batch or header under All, which cancels any number in every state.")
	}
	for id := range counted {
		match := o.Search.matchOfSome() // or it would also take the jobs with that id which the search rules out
		match.ID = id
		matches = append(matches, match)
	}
	return matches, nil
}

// countOthersWithin is longer than a list's count may take, since no page waits for it, and a busy broker must not cost the warning.
const countOthersWithin = 15 * time.Second

// countInOtherStates returns how many unfinished jobs of the search the cancellation leaves at least.
func (o *operation) countInOtherStates(ctx context.Context, counted countedJobs) (others int) {
	if o.Listing.states == nil {
		return 0
	}
	ctx, cancel := context.WithTimeout(ctx, countOthersWithin)
	defer cancel()
	states := slices.DeleteFunc(slices.Clone(unfinished), func(s inspect.JobState) bool { return slices.Contains(o.Listing.states, s) })
	jobs, _, _ := o.Queue.inspector.Jobs(ctx, o.Search.filter(states), inspect.Page{Limit: mostCounted, MaxValueBytes: 1}) // the question is true without it
	for _, job := range jobs {
		if counted[job.ID] == nil && !job.Cancelling {
			others++
		}
	}
	return others
}

// outcome is the jobs of a cancellation that have come to the same.
type outcome struct {
	Words string // completes "3 jobs"
	Jobs  int
	IDs   []string
}

const beingCancelled = "being cancelled"

// readOutcomes looks at what has become of each job, the largest group first.
func readOutcomes(ctx context.Context, in *inspect.Inspector, counted countedJobs) (outcomes []outcome, err error) {
	jobs, _, err := in.Jobs(ctx, inspect.Filter{IDs: slices.Sorted(maps.Keys(counted))}, inspect.Page{MaxValueBytes: 1})
	for _, job := range jobs {
		for _, one := range counted[job.ID] {
			words := outcomeOf(job)
			if job.State != inspect.JobUnknown && one != (countedJob{kind: job.Kind, tenant: job.Tenant}) {
				words = "told to end, but hidden by another job with the same id"
			}
			i := slices.IndexFunc(outcomes, func(o outcome) bool { return o.Words == words })
			if i < 0 {
				i, outcomes = len(outcomes), append(outcomes, outcome{Words: words})
			}
			outcomes[i].Jobs++
			if o := &outcomes[i]; len(o.IDs) == 0 || o.IDs[len(o.IDs)-1] != job.ID {
				o.IDs = append(o.IDs, job.ID)
			}
		}
	}
	slices.SortStableFunc(outcomes, func(a, b outcome) int { return cmp.Compare(b.Jobs, a.Jobs) })
	return outcomes, err
}

func outcomeOf(job inspect.JobStatus) string {
	switch {
	case job.Cancelling:
		return beingCancelled
	case job.State == inspect.JobCancelled && job.MayHaveEnded:
		return "cancelled unless done before"
	case job.State == inspect.JobCancelled:
		return "cancelled"
	case job.State == inspect.JobSucceeded:
		return "succeeded first"
	case job.State == inspect.JobUnknown: // it was there, and a cancelled one would have a status
		return "ended first"
	case job.State == inspect.JobDead:
		return "died first"
	}
	return "now " + string(job.State)
}
