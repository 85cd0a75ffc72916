package inspect

import (
	"context"
	"errors"
	"strings"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/jobview"
	"github.com/shareq-go/shareq/internal/status"
)

// Page asks for one part of a listing.
type Page struct {
	Limit  int    // 100 by default, and at most 10,000
	Cursor string // as the page before returned it; "" for the first

	// MaxValueBytes, if set, bounds a page's memory: a job's Value or Result that is larger is left out,
	// and so are such Steps, but for the one that it waits in.
	MaxValueBytes int

	// Progress, if set, is told now and then how many records a search has read, and how many it may have to.
	Progress func(searched, total int64)
}

// Jobs returns a page of the jobs that pass a filter, and the cursor of the next, or "".
//
// With IDs and no States, it returns what [Inspector.Job] says of each id, in their order and unknown
// ones too, and by default all on one page. Many ids take hardly more requests than one.
//
// Otherwise it lists the jobs by where they are: running ones, the longest running first; the backlog, as it
// will run; timers, the soonest due first; gates; dead letters, the newest first; and other ends, the latest first. A
// job that moves on between two pages can be on both or neither. Of the jobs with one id that have
// ended without a letter, only the last is listed, and a chain's later link only once its turn has come.
//
// If States has JobRunning and not JobQueued, it asks the workers, as [Inspector.Workers] does. Or else a
// job that is not tracked shows as queued until it has run for long enough to have a lease.
func (in *Inspector) Jobs(ctx context.Context, filter Filter, page Page) (jobs []JobStatus, next string, err error) {
	if err := filter.check(); err != nil {
		return nil, "", err
	}
	selected := filter.compile()
	selected.OpenErrors(ctx, in.queue.Keys)
	var found []*jobview.Job
	if filter.IDs != nil && filter.States == nil {
		found, next, err = in.jobs.ListByID(ctx, filter.IDs, selected, jobview.Page(page))
	} else {
		found, next, err = in.jobs.List(ctx, selected, jobview.Page(page))
	}
	return convertAll(found, func(job *jobview.Job) JobStatus { return in.statusOf(ctx, job) }), next, err
}

// Job says what has become of a job. Of several with the id, it takes the last enqueued or replayed.
// A job that a rule has skipped for another with its id does not hide that one.
//
// The first call reads the backlog, the timers, the gates and one partition of the statuses, and the dead
// letters if they may matter. Later ones read only what is new.
func (in *Inspector) Job(ctx context.Context, id string) (JobStatus, error) {
	job, err := in.find(ctx, id)
	if err != nil {
		return JobStatus{}, err
	}
	return in.statusOf(ctx, job), nil
}

// JobWithMessage is [Inspector.Job], and also looks for the arguments and headers of a job that has ended.
// The message is nil if no topic has them any longer, or the job was purged.
func (in *Inspector) JobWithMessage(ctx context.Context, id string) (JobStatus, *shareq.Message, error) {
	job, err := in.find(ctx, id)
	if err == nil && job.State != status.Purged && !in.queue.Config.StatusesOnly {
		err = in.jobs.AddPayload(ctx, job)
	}
	if err != nil {
		return JobStatus{}, nil, err
	}
	s := in.statusOf(ctx, job)
	return s, s.Message, nil
}

// Await returns a job's status once its state has [JobState.Ended]. Beside the error of a
// ctx that has ended, it returns the last that it saw. After its first look it waits out
// trouble with Kafka.
//
// The success of a job that is not tracked takes a second or two to be seen, and shows as [JobUnknown].
func (in *Inspector) Await(ctx context.Context, id string) (JobStatus, error) {
	if id = strings.TrimSpace(id); id == "" {
		return JobStatus{}, errEmptyID
	}
	job, err := in.jobs.Await(ctx, id)
	if job == nil {
		return JobStatus{}, err
	}
	return in.statusOf(ctx, job), err
}

var errEmptyID = errors.New("the job's id is empty")

func (in *Inspector) find(ctx context.Context, id string) (*jobview.Job, error) {
	if id = strings.TrimSpace(id); id == "" {
		return nil, errEmptyID
	}
	found, err := in.jobs.Find(ctx, []string{id}, 0)
	if err != nil {
		return nil, err
	}
	return found[0], nil
}
