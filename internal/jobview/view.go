package jobview

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/control"
	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/observe"
	"github.com/shareq-go/shareq/internal/status"
)

// LetterSource is the dead letters. A queue without their topic has none.
type LetterSource interface {
	// Find returns, by id, the newest pending letter, or else the newest that was replayed.
	Find(ctx context.Context, ids []string) (map[string]*Job, error)
	// List returns the letters in the filter's states, newest first.
	List(ctx context.Context, filter *Filter) (Indexed, error)
}

// View is the jobs of one queue.
type View struct {
	Statuses *StatusLog

	queue    *observe.Queue
	letters  LetterSource
	backlogs map[string]*backlogIndex // by topic
}

// New returns a view that has read nothing yet.
func New(q *observe.Queue, letters LetterSource) *View {
	v := &View{Statuses: &StatusLog{queue: q, tails: map[int32]*statusTail{}}, queue: q, letters: letters, backlogs: map[string]*backlogIndex{}}
	for _, group := range q.Names.ShareGroups() {
		v.backlogs[group.Topic] = &backlogIndex{turn: semaphore.NewWeighted(1)}
	}
	return v
}

// Find returns the state of the last job with each id, in their order. Its requests do not grow with the ids, but for reading their records.
func (v *View) Find(ctx context.Context, ids []string, maxValueBytes int) ([]*Job, error) {
	if v.queue.Config.StatusesOnly {
		return v.findStatuses(ctx, ids, maxValueBytes)
	}
	return v.settle(ctx, lookup{ids: ids, maxValueBytes: maxValueBytes}, nil, func(i int, e *evidence) *Job {
		job := e.newest()
		if job == nil {
			job = unknown(ids[i])
			job.ExpiredAt = e.expiredAt
		}
		return job
	})
}

func unknown(id string) *Job {
	return &Job{ID: id, State: Unknown, History: status.History{Untracked: true}}
}

// lookup is a request for the evidence of some ids.
type lookup struct {
	ids           []string
	maxValueBytes int

	// scanned, unless nil, stands for the backlog of the queue's own topic, which is then not indexed. No job moves back there.
	scanned []*Job
}

// settle returns the job that choose takes from the evidence of each id, with the orders applied. That may be nil.
// If the workers' activity is not given, it asks them about a job that a mark covers and that may be running.
func (v *View) settle(ctx context.Context, l lookup, a *activity, choose func(i int, e *evidence) *Job) ([]*Job, error) {
	found, orders, err := v.gather(ctx, l)
	if err != nil {
		return nil, err
	}
	jobs, isUnsettled := make([]*Job, len(l.ids)), false
	workers := sync.OnceValues(func() (int, error) { return v.queue.Workers(ctx) })
	for i, id := range l.ids {
		chosen := choose(i, found[id])
		if chosen == nil {
			continue
		}
		jobs[i] = new(*chosen)                                 // an id may be there twice
		if chosen.State == status.Running && !chosen.isLease { // by a status, which outlasts a worker that dies
			if count, err := workers(); err == nil && count == 0 {
				jobs[i].State = status.Queued
			}
		}
		jobs[i].applyOrders(orders)
		if a != nil && (jobs[i].Cancelling || !a.isForCancelling) {
			jobs[i].applyActivity(a)
		}
		isUnsettled = isUnsettled || (jobs[i].Cancelling && !jobs[i].isLease)
	}
	if a != nil || !isUnsettled {
		return jobs, nil
	}
	if a, err = v.askWorkers(ctx, orders); admin.Denied(err) {
		return jobs, nil
	} else if err != nil {
		return nil, err
	}
	a.isForCancelling = true
	return v.settle(ctx, l, a, choose) // again, since a job that was not running may just have ended
}

func (v *View) askWorkers(ctx context.Context, orders *control.View) (*activity, error) {
	roll, err := v.queue.Orders.CallRoll(ctx)
	if err != nil {
		return nil, err
	}
	a := &activity{running: map[string]runningJob{}, isWhole: roll.IsWhole(), isIdle: len(roll.Reports) == 0 || orders.QueuePaused()}
	for _, pause := range orders.Pauses() {
		if pause.Match.All() {
			a.pausedAt = pause.Since.Truncate(time.Millisecond) // as a record's time is
		}
	}
	for _, report := range roll.Reports {
		for _, job := range report.Jobs {
			a.running[job.ID] = runningJob{Running: job, worker: report.Worker}
		}
	}
	return a, nil
}

// gather looks in the order in which a job moves. Its letter and its status are written before it leaves its store.
func (v *View) gather(ctx context.Context, l lookup) (map[string]*evidence, *control.View, error) {
	found := make(map[string]*evidence, len(l.ids))
	for _, id := range l.ids {
		found[id] = new(evidence)
	}
	orders, err := v.queue.Orders.ReadIfAny(ctx)
	if err != nil {
		return nil, nil, err
	}
	// A job moves to and fro between the waits and the retry topic, so one look at each could miss it.
	for range 2 {
		if err := v.findLive(ctx, found, l); err != nil {
			return nil, nil, err
		}
	}
	if err := v.Statuses.find(ctx, orders, found, l.maxValueBytes); err != nil {
		return nil, nil, err
	}
	return found, orders, v.findLetters(ctx, found, l.maxValueBytes)
}

func idsWhere(found map[string]*evidence, holds func(*evidence) bool) (ids []string) {
	for id, e := range found {
		if holds(e) {
			ids = append(ids, id)
		}
	}
	return ids
}

func (v *View) findLive(ctx context.Context, found map[string]*evidence, l lookup) error {
	ids := idsWhere(found, func(e *evidence) bool { return !e.hasSureRecord() })
	if len(ids) == 0 {
		return nil
	}
	var mu sync.Mutex
	add := func(record *Job) {
		mu.Lock()
		defer mu.Unlock()
		for job := range record.withLaterLinks {
			if e := found[job.ID]; e != nil {
				e.live = append(e.live, job.Detach(l.maxValueBytes))
			}
		}
	}
	var reads errgroup.Group
	for _, group := range v.queue.Names.ShareGroups() {
		if l.scanned != nil && group.Topic == v.queue.Names.Queue {
			for _, job := range l.scanned {
				if job.Position.Topic == group.Topic {
					add(job.withoutPause())
				}
			}
			continue
		}
		reads.Go(func() error {
			b, err := readBacklog(ctx, v.queue, group)
			if err != nil {
				return err
			}
			return v.backlogs[b.topic].find(ctx, b, ids, add)
		})
	}
	if err := reads.Wait(); err != nil {
		return err
	}
	return v.findWaits(ctx, ids, add)
}

// findLetters does without the letters where a login may not read them, unless nothing else is known of a job.
func (v *View) findLetters(ctx context.Context, found map[string]*evidence, maxValueBytes int) error {
	ids := idsWhere(found, (*evidence).needsLetter)
	if len(ids) == 0 {
		return nil
	}
	letters, err := v.letters.Find(ctx, ids)
	if admin.Denied(err) && !slices.ContainsFunc(ids, func(id string) bool { return found[id].newest() == nil }) {
		return nil
	}
	for id, letter := range letters {
		found[id].letter = letter.Detach(maxValueBytes)
	}
	return err
}

// AddPayload looks for the first record of a job of which only a status is left.
func (v *View) AddPayload(ctx context.Context, job *Job) error {
	at := job.Birth.Position
	if job.Copy != nil || (at.Topic != v.queue.Names.Queue && at.Topic != v.queue.Names.Retry) {
		return nil
	}
	record, err := kafkalog.At(ctx, v.queue.Client, at)
	if errors.Is(err, kafkalog.ErrGone) || admin.Missing(err) || kafkalog.TooLarge(err) {
		return nil
	}
	if err != nil {
		return err
	}
	for link := range OfCopy(new(v.queue.ParseJob(record, "")), status.Queued).withLaterLinks {
		if link.ID == job.ID {
			job.Copy = link.Detach(0).Copy
			break
		}
	}
	return nil
}
