package inspect

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/jobview"
	"github.com/shareq-go/shareq/internal/journal"
	"github.com/shareq-go/shareq/internal/wire"
)

// Step is one of a job's steps: a function that has ended, or a wait that has begun.
type Step struct {
	Name string
	Type string // "do", "sleep", "signal" or "call"

	// State is "succeeded", "failed", "timed_out" or "waiting"; or "unfinished" for a wait of a job that has ended or was replayed.
	State string

	StartedAt, EndedAt time.Time
	Result             json.RawMessage // of a function, or the value of a signal
	Error              string

	Until    time.Time // when a sleep is over, or a wait for a signal times out
	Signal   string    // that it waits for
	Children []Child

	// Abridged means that the job's steps are over 256 KiB, so that this one lacks a large result, or some children.
	Abridged bool
}

// Child is a job that a step has called.
type Child struct {
	ID     string
	State  JobState // JobWaiting until the call has its end, whatever it is doing
	Result json.RawMessage
	Error  string
}

// WaitsFor returns the step that a job waits in, or nil.
func (s JobStatus) WaitsFor() *Step {
	for i := range s.Steps {
		if s.Steps[i].State == string(journal.Waiting) {
			return &s.Steps[i]
		}
	}
	return nil
}

func stepsOf(steps []journal.Step, hasEnded bool) []Step {
	return convertAll(steps, func(s journal.Step) Step {
		step := Step{
			Name: s.Name, Type: string(s.Type), State: string(s.State), StartedAt: s.StartedAt, EndedAt: s.EndedAt,
			Result: s.Result, Error: s.Error, Until: s.Until, Signal: s.Signal, Abridged: s.Abridged,
		}
		step.Children = convertAll(s.Children, func(c journal.Child) Child {
			return Child{ID: c.ID, State: JobState(c.State), Result: c.Result, Error: c.Error}
		})
		if s.State == journal.Reopened || (s.State == journal.Waiting && hasEnded) {
			step.State = "unfinished"
		}
		return step
	})
}

// Signal sends a signal to the job with an id, as [shareq.Queue.Send] would one from package step. An
// empty value is null. It reaches every group that works the queue, and needs the right to write to that.
//
// With keys it looks the job up, and seals the value for its tenant, or with the default key if there is no such job yet.
// Without keys it refuses a value for a job that it sees to be sealed. To name the tenant yourself, use a [shareq.Queue].
func (in *Inspector) Signal(ctx context.Context, id, name string, value json.RawMessage) error {
	if name = strings.TrimSpace(name); len(name) > wire.MaxSignalName {
		return fmt.Errorf("a signal's name must have 1 to %d bytes, not %d", wire.MaxSignalName, len(name))
	}
	if strings.TrimSpace(id) == "" {
		return errEmptyID
	}
	record := wire.Job{Key: []byte(id), Kind: wire.SignalPrefix + name, Value: value}
	signal, err := record.Signal()
	if err != nil {
		return err
	}
	if in.queue.Config.DisableTimers {
		return errors.New("workers without timers have no jobs with steps")
	}
	if _, err := in.queue.CheckTopic(ctx, in.queue.Names.Queue); err != nil {
		return err
	}
	queueOpts, opts, err := in.sealingOf(ctx, signal)
	if err != nil {
		return err
	}
	queue, err := shareq.NewQueue(in.queue.Client, in.queue.Names.Queue, queueOpts...)
	if err != nil {
		return err
	}
	_, err = shareq.NewTask[[]byte](record.Kind).Enqueue(ctx, queue, signal.Value, append(opts, shareq.Key(signal.To))...)
	return err
}

// sealingOf looks for a signal's job, if this login may.
func (in *Inspector) sealingOf(ctx context.Context, signal wire.Signal) (ofQueue []shareq.QueueOption, ofSignal []shareq.EnqueueOption, _ error) {
	if string(signal.Value) == "null" { // which has nothing to hide
		return nil, nil, nil
	}
	keys := in.queue.Config.Seal
	job, err := in.find(ctx, signal.To)
	switch {
	case keys == nil && admin.Denied(err):
		return nil, nil, nil
	case err != nil:
		return nil, nil, err
	case keys == nil && job.Seal != nil:
		return nil, nil, admin.Remedy(nil, "the job is sealed, and the signal's value would not be", "give the keys, as Seal (SHAREQ_SEAL_DIR)")
	case keys == nil, job.Seal == nil && job.State != jobview.Unknown: // whose tenant may have no key
		return nil, nil, nil
	case job.Tenant != "":
		ofSignal = append(ofSignal, shareq.Tenant(job.Tenant))
	}
	return []shareq.QueueOption{in.sealsSignals}, ofSignal, nil
}
