package jobview

import (
	"context"
	"slices"

	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/status"
	"github.com/shareq-go/shareq/internal/wire"
)

// confirm looks up the jobs whose records may be out of date. It replaces each by its true state, or by nil if it is
// listed by another record or none.
func (s *search) confirm(ctx context.Context, jobs []*Job) error {
	var places []int
	var doubted []*Job
	needsBacklog := false
	for i, job := range jobs {
		needsAll := job.Gate.Holding || (job.Cancelling && !job.isLease)
		inDoubt := needsAll || job.MayHaveEnded || job.State == status.Purged
		if !inDoubt && (job.mayBeFetched || job.mayBeSent) && job.State != status.Running {
			var err error
			if inDoubt, err = s.hasWorkers(); err != nil {
				return err
			}
		}
		if inDoubt {
			places, doubted = append(places, i), append(doubted, job)
		}
		needsBacklog = needsBacklog || needsAll
	}
	scanned := doubted
	if needsBacklog {
		scanned = nil
	}
	confirmed, err := s.lookUp(ctx, doubted, scanned)
	for i, job := range confirmed {
		jobs[places[i]] = job
	}
	return err
}

// lookUp returns what [evidence.confirm] says of each job; scanned is as in a [lookup].
// A login that may not read every store gets the jobs as they are.
func (s *search) lookUp(ctx context.Context, jobs, scanned []*Job) ([]*Job, error) {
	if len(jobs) == 0 {
		return nil, nil
	}
	l := lookup{maxValueBytes: s.page.MaxValueBytes, scanned: scanned}
	for _, job := range jobs {
		l.ids = append(l.ids, job.ID)
	}
	current, err := s.settle(ctx, l, nil, func(i int, e *evidence) *Job { return e.confirm(jobs[i]) })
	if admin.Denied(err) {
		return jobs, nil
	}
	return current, err
}

// leftBacklog returns the jobs that were found in a backlog, and were no longer there when they were confirmed.
func leftBacklog(found, confirmed []*Job) Set[jobKey] {
	left := Set[jobKey]{}
	for i, job := range found {
		if job.Store == Backlog && job.State != status.Running && confirmed[i] == nil {
			left[job.key()] = true
		}
	}
	return left
}

// jobKey is equal for the records that a lookup takes for one job's.
type jobKey struct {
	id    string
	birth wire.Identity
}

func (j *Job) key() jobKey { return jobKey{id: j.ID, birth: j.Birth.Identity()} }

// dropDoubles returns the page without the jobs that have moved on to where they have just been found. A job can move while
// a page is read, and it is written to its next store before it leaves the last. The order of the stores does not say which
// record is the later, so a lookup decides. Where that is the page's, the found one becomes nil, unless it is a letter or an end.
func (s *search) dropDoubles(ctx context.Context, page, found []*Job) ([]*Job, error) {
	foundIn := map[jobKey]string{} // the topic
	for _, job := range found {
		if job != nil {
			foundIn[job.key()] = job.Position.Topic
		}
	}
	var doubles []*Job
	for _, job := range page {
		if topic, isFound := foundIn[job.key()]; isFound && topic != job.Position.Topic && job.Store < Letters {
			doubles = append(doubles, job)
		}
	}
	current, err := s.lookUp(ctx, doubles, nil)
	if err != nil {
		return nil, err
	}
	hasMoved, hasStayed := Set[*Job]{}, Set[jobKey]{}
	for i, job := range doubles {
		if current[i] == nil {
			hasMoved[job] = true
		} else {
			hasStayed[job.key()] = true
		}
	}
	for i, job := range found {
		if job != nil && job.Store < Letters && hasStayed[job.key()] {
			found[i] = nil
		}
	}
	return slices.DeleteFunc(page, func(job *Job) bool { return hasMoved[job] }), nil
}
