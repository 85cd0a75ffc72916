package step

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/journal"
	"github.com/shareq-go/shareq/internal/steprun"
	"github.com/shareq-go/shareq/internal/wire"
	"github.com/shareq-go/shareq/seal"
)

// Call starts up to 10,000 jobs side by side, and has this one wait until all have ended. In the run that follows it returns
// what each gave to SetResult, in the order of the specs. If any did not succeed, it returns the others' results and an [*Error].
//
// Children run in this job's queue, with its tenant unless they have their own, and a cancellation of its id covers them.
// One without a [shareq.ID] has one made of this job's, the step's name, its index and the start of a [Key], such as "order-17/pack/0-3f9a1c2e".
// Their records may have 4 MiB together, and their results count against the 4 MiB of this job's steps.
func Call[T any](ctx context.Context, name string, children ...shareq.Spec) (results []T, err error) {
	s, err := begin(ctx, name, journal.Call)
	if err != nil {
		return nil, err
	}
	defer s.end()
	switch {
	case s.hasEnded():
		return resultsOf[T](s, s.Recorded)
	case s.Recorded != nil && s.Recorded.State == journal.Waiting:
		return nil, s.suspend(ctx, *s.Recorded)
	}
	call, err := s.newCall(ctx, children)
	if err != nil {
		return nil, s.refuseOrWait(err)
	}
	if call.Awaited() > 0 {
		return nil, s.suspend(ctx, call)
	}
	if call.State, call.Error = journal.Succeeded, call.DescribeFailures(); call.Error != "" {
		call.State = journal.Failed
	}
	if err := s.record(call); err != nil {
		return nil, err
	}
	return resultsOf[T](s, &call)
}

func resultsOf[T any](s *current, recorded *journal.Step) (results []T, err error) {
	call, err := s.open(recorded)
	if err != nil {
		return nil, err
	}
	results = make([]T, len(call.Children))
	for i, child := range call.Children {
		if results[i], err = decode[T](s, child.Result); err != nil {
			return nil, err
		}
	}
	return results, s.failure(call)
}

// newCall keeps what the children had done before a replay.
func (s *current) newCall(ctx context.Context, specs []shareq.Spec) (journal.Step, error) {
	// Its time tells the call's children from those of any other.
	call := s.newStep(journal.Waiting, time.UnixMilli(max(time.Now().UnixMilli(), s.LastCall.UnixMilli()+1)))
	if len(specs) > journal.MaxChildren {
		return call, fmt.Errorf("it has %d children, over the limit of %d; use a batch", len(specs), journal.MaxChildren)
	}
	size, indexOf := 0, make(map[string]int, len(specs))
	// The key makes new jobs of the children of a job that starts over, also for those who go by a child's id.
	prefix, suffix, callers := s.run.Job.ID+"/"+s.name+"/", "-"+s.key()[:8], s.callers()
	isErased := sync.OnceValue(func() bool { return s.run.Sealing.IsErased(ctx) })
	for i, spec := range specs {
		child, err := s.newChild(ctx, spec, prefix+strconv.Itoa(i)+suffix, callers)
		if errors.Is(err, seal.ErrErased) && !isErased() { // so it is another tenant's
			child.State, child.Error, err = journal.Cancelled, "its tenant's keys are erased", nil
		}
		if err != nil {
			return call, fmt.Errorf("child %d: %w", i, err)
		}
		if first, isTaken := indexOf[child.ID]; isTaken {
			return call, fmt.Errorf("children %d and %d have the same id", first, i)
		}
		if size += len(child.Record); size > journal.MaxCallBytes {
			return call, fmt.Errorf("its children are over the limit of %d bytes together; keep large data elsewhere", journal.MaxCallBytes)
		}
		if s.Recorded != nil && i < len(s.Recorded.Children) {
			if earlier := s.Recorded.Children[i]; earlier.ID == child.ID && earlier.State == journal.Succeeded {
				child = earlier
			} else if earlier.ID == child.ID {
				child.Journal = earlier.Journal
			}
		}
		indexOf[child.ID], call.Children = i, append(call.Children, child)
	}
	return call, nil
}

// callers is the job and those that have led to it, all of which will wait for its children.
type callers struct {
	ids      []string
	heldKeys []kgo.RecordHeader // nil unless the queue is ordered
}

func (s *current) callers() callers {
	job := &s.run.Job
	c := callers{ids: append(s.run.Worker.Ancestors(), job.ID)}
	if s.run.Worker.IsOrdered() {
		c.heldKeys = slices.DeleteFunc(slices.Clone(job.Headers), func(h kgo.RecordHeader) bool { return h.Key != wire.HeaderHeldKey })
		c.heldKeys = append(c.heldKeys, wire.HeldKey(job.Key))
	}
	return c
}

func (c callers) hold(key []byte) bool {
	return slices.ContainsFunc(c.heldKeys, func(h kgo.RecordHeader) bool { return bytes.Equal(h.Value, wire.HeldKey(key).Value) })
}

// newChild returns the child's id even if its record cannot be built.
func (s *current) newChild(ctx context.Context, spec shareq.Spec, defaultID string, callers callers) (journal.Child, error) {
	how := steprun.Build{DefaultID: defaultID, Tenant: (&wire.Job{Headers: s.run.Job.Headers}).Tenant()}
	if s.run.Sealing.Seal != nil { // a plain job would store its sealed children's results and errors in the clear
		how.Keys = s.run.Sealing.Keys
	}
	if o := steprun.ObserverOf(ctx); o != nil {
		how.Hook = o.Child
	}
	record, id, err := steprun.BuildRecord(ctx, spec, how)
	if err != nil {
		return journal.Child{ID: string([]rune(cmp.Or(id, defaultID)))}, err
	}
	job, _ := wire.ParseJob(record) // only its id can be wrong
	first := &wire.Copy{Job: job}
	if len(id) > wire.MaxNameBytes {
		return journal.Child{}, fmt.Errorf("its id would have %d bytes, over the limit of %d; give it one with shareq.ID", len(id), wire.MaxNameBytes)
	}
	for _, link := range slices.AppendSeq([]*wire.Copy{first}, first.LaterLinks()) {
		switch {
		case link.IsSignal():
		case slices.Contains(callers.ids, link.ID):
			return journal.Child{}, fmt.Errorf("it has the id %q of a job that has called it, and so would hide that job's status", link.ID)
		case callers.hold(link.Key):
			return journal.Child{}, errors.New("it has its parent's key, or that of a job which waits for its parent, so in an ordered queue each would wait for the other")
		}
	}
	record.Headers = append(record.Headers, callers.heldKeys...)
	return journal.Child{ID: string([]rune(id)), State: journal.Waiting, Record: wire.AppendRecord(nil, record)}, nil // the id is as JSON keeps it
}
