package sim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/idle"
	"github.com/shareq-go/shareq/test/checker"
	"github.com/shareq-go/shareq/test/workload"
)

var unfinished = []inspect.JobState{
	inspect.JobQueued, inspect.JobScheduled, inspect.JobRetrying, inspect.JobPaused, inspect.JobWaiting, inspect.JobRunning,
}

// watchView checks what an inspector shows whenever nothing has moved for a second, and nothing moves during the check.
func (tr *trial) watchView(ctx context.Context) {
	var before, checked string
	for idle.Sleep(ctx, time.Second) {
		now := tr.activity()
		if now == before && now != checked && now != "" {
			err := tr.checkView(false)
			if checked = now; err != nil && tr.activity() == now {
				tr.noteFalseView(fmt.Errorf("at %v: %w\nthe ends and the groups were: %s", time.Now().Format(time.TimeOnly), err, now))
			}
		}
		before = now
	}
}

func (tr *trial) noteFalseView(err error) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	tr.falseView = cmp.Or(tr.falseView, err)
}

// activity returns a text that changes with every write, acknowledgement, member and entry of the ledger; or "" if it cannot tell.
func (tr *trial) activity() string {
	ctx, n := tr.t.Context(), tr.names
	ends, err := kadm.NewClient(tr.client).ListEndOffsets(ctx, n.Queue, n.Retry, n.Timers, n.Gates, n.Status, n.DeadLetters)
	err = cmp.Or(err, ends.Error())
	text := fmt.Sprint(ends.KOffsets())
	for _, group := range n.ShareGroups() {
		progress, progressErr := admin.ReadProgress(ctx, tr.client, group.Name, group.Topic)
		members, _ := admin.DescribeGroup(ctx, tr.client, group.Name) // an ordered queue has no such group
		text, err = fmt.Sprint(text, progress, len(members)), cmp.Or(err, progressErr)
	}
	if err != nil {
		return ""
	}
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return fmt.Sprint(text, len(tr.result.Events), tr.requests)
}

func (tr *trial) idOf(job uint32) string {
	if isCallback(job) {
		return fmt.Sprint(job, "/callback")
	}
	return strconv.Itoa(int(tr.ID(job)))
}

// checkView holds the listing, and what is said of each id, against each other and against the ledger.
func (tr *trial) checkView(isDrained bool) error {
	tr.mu.Lock()
	ledger := checker.Check(slices.Clone(tr.result.Events), nil, tr.Strictness)
	tr.mu.Unlock()
	jobsOf := map[string][]uint32{}
	for job, h := range ledger.Jobs {
		if h.Confirmed() {
			jobsOf[tr.idOf(job)] = append(jobsOf[tr.idOf(job)], job)
		}
	}
	if len(jobsOf) == 0 {
		return nil
	}
	ctx, began := tr.t.Context(), time.Now()
	listed, err := tr.listAll(ctx)
	byID, _, idErr := tr.inspector.Jobs(ctx, inspect.Filter{IDs: slices.Sorted(maps.Keys(jobsOf))}, inspect.Page{})
	if err != nil || idErr != nil {
		return errors.Join(err, idErr)
	}
	alone, err := tr.inspector.Job(ctx, byID[0].ID)
	if err == nil && alone.State != byID[0].State && (isDrained || time.Since(began) == 0) {
		err = fmt.Errorf("job %s is %s alone, and %s among others", alone.ID, alone.State, byID[0].State)
	}
	for _, job := range byID {
		jobs, rows := jobsOf[job.ID], listed[job.ID]
		isListed := slices.ContainsFunc(rows, func(row inspect.JobStatus) bool {
			// A roll call in an outage takes seconds, in which a timer or a lease can run out.
			leaseRanOut := row.State == inspect.JobRunning && job.State == inspect.JobQueued && row.Position == job.Position && time.Since(began) > 0
			cameDue := leaseRanOut || (!row.Due.IsZero() && !row.Due.After(time.Now()))
			// A worker that is cut off may answer one of the two roll calls.
			isInDoubt := (row.Cancelling && job.State == inspect.JobCancelled) || (job.Cancelling && row.State == inspect.JobCancelled)
			return row.State == job.State || cameDue || isInDoubt
		})
		_, isLink := tr.before[jobs[0]]
		isUnlisted := job.State == inspect.JobUnknown || (isLink && (job.State == inspect.JobWaiting || job.State == inspect.JobCancelled)) || job.MayHaveEnded
		switch {
		case isDrained && !job.State.Ended():
			err = errors.Join(err, fmt.Errorf("job %s is shown as %s at %v, and the queue is drained", job.ID, job.State, job.Position))
		case !isListed && !isUnlisted, job.State == inspect.JobUnknown && len(rows) > 0:
			err = errors.Join(err, fmt.Errorf("job %s is %s at %v, and listed as %v", job.ID, job.State, job.Position, describeAll(rows)))
		case len(rows) > len(jobs) && len(tr.Faults) == 0 && tr.Strictness > checker.AtLeastOnce && !tr.isResent(jobs[0]):
			err = errors.Join(err, fmt.Errorf("the %d jobs with the id %s are listed as %v", len(jobs), job.ID, describeAll(rows)))
		case !slices.ContainsFunc(jobs, func(number uint32) bool { return tr.bearsOut(ledger, number, job.State) }):
			err = errors.Join(err, fmt.Errorf("job %s is shown as %s at %v, and the ledger has %v", job.ID, job.State, job.Position, ledger.Jobs[jobs[0]]))
		}
	}
	return err
}

// listAll takes small pages, so that their cursors are tried too.
func (tr *trial) listAll(ctx context.Context) (map[string][]inspect.JobStatus, error) {
	listed := map[string][]inspect.JobStatus{}
	for page := (inspect.Page{Limit: 40}); ; {
		jobs, next, err := tr.inspector.Jobs(ctx, inspect.Filter{}, page)
		for _, job := range jobs {
			listed[job.ID] = append(listed[job.ID], job)
		}
		if page.Cursor = next; next == "" {
			return listed, err
		}
	}
}

func describeAll(jobs []inspect.JobStatus) (words []string) {
	for _, job := range jobs {
		word := fmt.Sprintf("%s at %v", job.State, job.Position)
		if job.Message != nil {
			word += fmt.Sprintf(" from %v", job.Message.Source)
		}
		if job.MayHaveEnded {
			word += " or ended"
		}
		words = append(words, word)
	}
	return words
}

func (tr *trial) isResent(job uint32) bool {
	sent := 0
	for _, r := range tr.Requests {
		if r.Kind == SendBatch && slices.ContainsFunc(r.Jobs, func(p workload.Plan) bool { return p.Job == job }) {
			sent++
		}
	}
	return sent > 1
}

// bearsOut reports whether the ledger allows for a job to be shown in a state.
func (tr *trial) bearsOut(ledger checker.Findings, job uint32, state inspect.JobState) bool {
	h := ledger.Jobs[job]
	first, isLink := tr.before[job]
	switch state {
	case inspect.JobSucceeded:
		return h.Has(workload.Succeeded)
	case inspect.JobUnknown:
		neverCame := isLink && (!ledger.Jobs[first].Has(workload.Succeeded) || tr.isCancelled(first))
		return neverCame || (!tr.Tracked && h.Has(workload.Succeeded))
	case inspect.JobDead:
		return h.Has(workload.Refused) || h.Has(workload.Failed) || h.Enqueue.Behaviour == workload.Crashing || tr.mayBeTooCostly(job)
	case inspect.JobCancelled:
		return tr.isCancelled(job)
	case inspect.JobSkipped:
		return hasLifeRule(job) || workload.IsResentCallback(job)
	case inspect.JobRetrying:
		return h.Has(workload.Failed)
	case inspect.JobPurged, inspect.JobReplayed:
		return false
	}
	return true
}
