package step

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/journal"
	"github.com/shareq-go/shareq/internal/steprun"
	"github.com/shareq-go/shareq/internal/wire"
)

// Call starts up to 10,000 jobs side by side, and has this one wait until all have ended. In the run that follows it returns
// what each gave to SetResult, in the order of the specs. If any did not succeed, it returns the others' results and an [*Error].
//
// Children run in this job's queue, with its tenant, and a cancellation of its id covers them. One without a
// [shareq.ID] has this job's, "/", the step's name, "/" and its index. Their records may have 4 MiB together.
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
		return nil, s.refuse(err)
	}
	if call.Awaited() > 0 {
		return nil, s.suspend(ctx, call)
	}
	call.State = journal.Succeeded
	if err := s.record(call); err != nil {
		return nil, err
	}
	return resultsOf[T](s, &call)
}

func resultsOf[T any](s *current, call *journal.Step) (results []T, err error) {
	results = make([]T, len(call.Children))
	for i, child := range call.Children {
		if results[i], err = decode[T](s, child.Result); err != nil {
			return nil, err
		}
	}
	if call.State == journal.Failed {
		return results, errorOf(call)
	}
	return results, nil
}

// newCall keeps the results of the children that had succeeded before a replay.
func (s *current) newCall(ctx context.Context, specs []shareq.Spec) (journal.Step, error) {
	// Its time tells the call's children from those of any other.
	call := s.newStep(journal.Waiting, time.UnixMilli(max(time.Now().UnixMilli(), s.LastCall.StartedAt.UnixMilli()+1)))
	if len(specs) > journal.MaxChildren {
		return call, fmt.Errorf("it has %d children, over the limit of %d; use a batch", len(specs), journal.MaxChildren)
	}
	size, indexOf := 0, make(map[string]int, len(specs))
	for i, spec := range specs {
		child, err := s.newChild(ctx, i, spec)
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
			}
		}
		indexOf[child.ID], call.Children = i, append(call.Children, child)
	}
	return call, nil
}

func (s *current) newChild(ctx context.Context, index int, spec shareq.Spec) (journal.Child, error) {
	var hook func(context.Context, *kgo.Record)
	if o := steprun.ObserverOf(ctx); o != nil {
		hook = o.Child
	}
	parent := &s.run.Job
	record, id, err := steprun.BuildChild(ctx, spec, parent.ID+"/"+s.name+"/"+strconv.Itoa(index), hook)
	if err != nil {
		return journal.Child{}, err
	}
	job, _ := wire.ParseJob(record) // only its id can be wrong
	first := &wire.Copy{Job: job}
	if len(id) > wire.MaxNameBytes {
		return journal.Child{}, fmt.Errorf("its id would have %d bytes, over the limit of %d; give it one with shareq.ID", len(id), wire.MaxNameBytes)
	}
	waitsForParent := func(link *wire.Copy) bool {
		return s.run.Worker.IsOrdered() && !link.IsSignal() && bytes.Equal(link.Key, parent.Key)
	}
	isStuck := waitsForParent(first)
	for link := range first.LaterLinks() {
		isStuck = isStuck || waitsForParent(link)
	}
	if isStuck {
		return journal.Child{}, errors.New("it has its parent's key, so in an ordered queue each would wait for the other")
	}
	return journal.Child{ID: id, State: journal.Waiting, Record: wire.AppendRecord(nil, record)}, nil
}
