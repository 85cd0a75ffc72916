package inspect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/letters"
	"github.com/shareq-go/shareq/internal/status"
	"github.com/shareq-go/shareq/internal/wire"
)

// Cause is what dead letters that failed alike have in common.
type Cause struct {
	Kind   string
	Reason shareq.Reason

	// Pattern is the start of the error, with "…" for each word that has a digit, such as
	// an id, an address or a duration. A number after "status", "code" or "HTTP" stays. A sealed error is not opened for this.
	Pattern string
}

// LetterGroup is the dead letters of one cause that are neither replayed nor purged.
type LetterGroup struct {
	Cause
	Count       int64
	First, Last time.Time // when they failed
}

// DeadLetterGroups returns the groups, the largest first, and the number of letters in none:
// the broker's own, and those of causes after the first 1,000. It reads as [Inspector.Stats] does.
func (in *Inspector) DeadLetterGroups(ctx context.Context) (groups []LetterGroup, others int64, err error) {
	snapshot, err := in.letters.Snapshot(ctx)
	if err != nil {
		return nil, 0, err
	}
	found, others, err := snapshot.Groups(ctx)
	return convertAll(found, func(g letters.Group) LetterGroup {
		return LetterGroup{Cause: Cause(g.Cause), Count: g.Count, First: g.First, Last: g.Last}
	}), others, err
}

// ReplayOptions steers [Inspector.Replay].
type ReplayOptions struct {
	ChangeOptions
	PerSecond float64 // the most jobs to replay in a second; 0 for no limit

	// Again includes the letters that were replayed before.
	Again bool

	// ToQueue writes the jobs to the queue's own topic, where every group that reads
	// it runs them. It is the only way for workers without timers, and drops checkpoints.
	ToQueue bool

	// StartOver runs a job with steps afresh, with new keys. Otherwise it resumes at the step that failed.
	StartOver bool
}

// ErrCannotResume means that [Inspector.Replay] has left out jobs with steps, which need [ReplayOptions.StartOver].
var ErrCannotResume = errors.New("a job cannot resume")

// Replay gives the dead jobs that pass the filter back to the group,
// each with its id, its checkpoint, fresh attempts and no deadline.
//
// A letter is replayed once, also by replays that run side by side, unless
// [ReplayOptions.Again] is set. After an interruption, a replay without it does the
// rest. A letter is skipped if its payload is gone or too large, or if another
// replay or a purge took it meanwhile. A job that the target topic has no room for
// stays pending, and is an error once the others are replayed. So does one whose
// handler went on to another step after the one that failed, as to a refund; that error is [ErrCannotResume].
// A child whose parent has died of it is started by that parent's replay alone, and stays pending until then.
func (in *Inspector) Replay(ctx context.Context, filter Filter, opts ReplayOptions) (ChangeResult, error) {
	selected, err := filter.forChange("replayed", []JobState{JobDead})
	if err != nil {
		return ChangeResult{}, err
	}
	selected.OpenErrors(ctx, in.queue.Keys)
	if opts.Again {
		selected.States[status.Replayed] = true
	}
	c := change{opts: opts.ChangeOptions}
	r := letters.Replay{Change: letters.Change{Filter: selected, By: userOf(ctx), Done: c.done}, PerSecond: opts.PerSecond, ToQueue: opts.ToQueue, StartOver: opts.StartOver}
	if r.Target, err = in.replayTarget(ctx, opts); err != nil {
		return ChangeResult{}, err
	}
	snapshot, err := in.letters.Snapshot(ctx)
	if err != nil {
		return ChangeResult{}, err
	}
	if !opts.DryRun {
		if _, err := admin.CheckTopic(ctx, in.queue.Client, r.Target, kmsg.ACLOperationRead, kmsg.ACLOperationWrite); err != nil {
			return ChangeResult{}, err
		}
	}
	var refused refusals
	canReplay := func(l *letters.Letter) bool { return l.IsReplayable() && !refused.add(l.ID, r.Admit(l)) }
	if proceed, err := in.beginOnLetters(ctx, &c, snapshot, &r.Change, canReplay); !proceed {
		return c.result, cmp.Or(err, refused.err())
	}
	defer r.Statuses.Close()
	if err := snapshot.Replay(ctx, &r); err != nil {
		return c.result, err
	}
	c.result.Skipped = c.result.Matched - c.result.Done - r.TooLarge - r.LeftToParents
	if r.TooLarge > 0 {
		return c.result, admin.Remedy(kerr.MessageTooLarge,
			fmt.Sprintf("topic %q has no room for the jobs of %d letters, which stay pending", r.Target, r.TooLarge),
			fmt.Sprintf("raise its max.message.bytes to %d", wire.MaxRecordBytes))
	}
	if left := r.LeftToParent; r.LeftToParents > 0 {
		return c.result, admin.Remedy(nil,
			fmt.Sprintf("job %q stays pending, since it is a child of %q, which is dead too; there are %d such in all", left.Child, left.Parent, r.LeftToParents),
			"replay the parent, which starts it again, or purge the parent first")
	}
	return c.result, refused.err()
}

// refusals is the jobs with steps that a replay leaves out.
type refusals struct {
	count int
	first string
}

// add reports whether there is a reason.
func (r *refusals) add(id string, reason error) bool {
	if reason != nil {
		r.count++
		r.first = cmp.Or(r.first, fmt.Sprintf("job %q cannot resume: %v", id, reason))
	}
	return reason != nil
}

func (r *refusals) err() error {
	if r.count == 0 {
		return nil
	}
	problem := r.first
	if r.count > 1 {
		problem += fmt.Sprintf("; nor can %d more", r.count-1)
	}
	return admin.Remedy(ErrCannotResume, problem, "replay with StartOver (--start-over), which runs every step again")
}

func (in *Inspector) replayTarget(ctx context.Context, opts ReplayOptions) (topic string, err error) {
	switch {
	case opts.PerSecond < 0 || math.IsNaN(opts.PerSecond):
		return "", fmt.Errorf("the rate %v is not a positive number", opts.PerSecond)
	case opts.ToQueue:
		names, err := in.queue.NamesAsRead(ctx)
		if err == nil && names.Ordered {
			err = errors.New("a replay to an ordered queue would put a key's jobs in other partitions; replay to the group, without ToQueue (--to-queue)")
		}
		return names.Queue, err
	case in.queue.Config.DisableTimers:
		return "", errors.New("workers without timers have no retry topic; replay to the queue (--to-queue), where every group that reads it runs the jobs")
	}
	return in.queue.Names.Retry, nil
}

// Purge removes the letters of the dead jobs that pass the filter, and with [JobReplayed] among its
// states, those of replayed jobs. It skips any that another replay or purge has taken since it counted them.
//
// A purged letter is at once gone for every Inspector. Kafka can only cut off the
// start of a partition, so its bytes stay until all before it is purged too, or
// retention takes it.
func (in *Inspector) Purge(ctx context.Context, filter Filter, opts ChangeOptions) (ChangeResult, error) {
	selected, err := filter.forChange("purged", []JobState{JobDead}, JobReplayed)
	if err != nil {
		return ChangeResult{}, err
	}
	selected.OpenErrors(ctx, in.queue.Keys)
	snapshot, err := in.letters.Snapshot(ctx)
	if err == nil && !opts.DryRun {
		err = snapshot.CheckPurge(ctx)
	}
	if err != nil {
		return ChangeResult{}, err
	}
	c := change{opts: opts}
	purge := letters.Change{Filter: selected, By: userOf(ctx), Done: c.done}
	proceed, err := in.beginOnLetters(ctx, &c, snapshot, &purge, func(*letters.Letter) bool { return true })
	if err != nil || opts.DryRun {
		return c.result, err
	}
	if proceed {
		defer purge.Statuses.Close()
		if err := snapshot.Purge(ctx, purge); err != nil {
			return c.result, err
		}
		c.result.Skipped = c.result.Matched - c.result.Done
	}
	return c.result, snapshot.DeletePurged(ctx) // also with nothing matched: an earlier purge may have been interrupted here
}

// beginOnLetters counts and asks. If the change is to go ahead, it has opened the writer of its statuses.
func (in *Inspector) beginOnLetters(
	ctx context.Context, c *change, snapshot *letters.Snapshot, of *letters.Change, canChange func(*letters.Letter) bool,
) (proceed bool, err error) {
	if !c.opts.DryRun {
		if err := snapshot.SettleClaims(ctx); err != nil {
			return false, err
		}
	}
	err = snapshot.Select(ctx, of.Filter, func(l *letters.Letter) bool { return c.count(l.Kind, l.FailedAt, canChange(l)) })
	if err != nil {
		return false, err
	}
	if proceed, err := c.begin(); !proceed {
		return false, err
	}
	of.Statuses, err = in.jobs.Statuses.OpenWriter(ctx)
	return err == nil, err
}
