package inspect

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/time/rate"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/wire"
)

// A batch is small, because a share fetch moves whole producer batches.
const (
	replayBatchJobs  = 2000
	replayBatchBytes = 1 << 20
)

// ReplayOptions steers [Inspector.Replay].
type ReplayOptions struct {
	ChangeOptions
	PerSecond float64 // the most jobs to replay in a second; 0 for no limit

	// Again includes the letters that were replayed before.
	Again bool

	// ToQueue writes the jobs to the queue's own topic, where every group that reads
	// it runs them. It is the only way for workers without timers, and drops checkpoints.
	ToQueue bool
}

// Replay gives the letters that [Inspector.DeadLetters] yields for the filter back
// to the group, each with its id, its checkpoint, fresh attempts and no deadline.
//
// A letter is replayed once, also by replays that run side by side, unless
// [ReplayOptions.Again] is set. After an interruption, a replay without it does the
// rest. A letter is skipped if its payload is gone or too large, or if another
// replay or a purge took it meanwhile. A job that the target topic has no room for
// stays pending, and is an error once the others are replayed.
func (in *Inspector) Replay(ctx context.Context, filter Filter, opts ReplayOptions) (ChangeResult, error) {
	if err := filter.checkForChange(); err != nil {
		return ChangeResult{}, err
	}
	r := replay{in: in, opts: opts, target: in.names.Retry, batchJobs: replayBatchJobs, limiter: rate.NewLimiter(rate.Inf, 0)}
	switch {
	case opts.PerSecond < 0 || math.IsNaN(opts.PerSecond):
		return ChangeResult{}, fmt.Errorf("the rate %v is not a positive number", opts.PerSecond)
	case filter.LetterState != LetterPending:
		return ChangeResult{}, errors.New("a replay's filter takes no LetterState; set Again to include letters that were replayed before")
	case opts.ToQueue:
		if names, err := in.namesAsRead(ctx); err != nil || names.Ordered {
			return ChangeResult{}, cmp.Or(err, errors.New("a replay to an ordered queue would put a key's jobs in other partitions; replay to the group, without ToQueue (--to-queue)"))
		}
		r.target = in.names.Queue
	case in.cfg.DisableTimers:
		return ChangeResult{}, errors.New("workers without timers have no retry topic; replay to the queue (--to-queue), where every group that reads it runs the jobs")
	}
	if opts.PerSecond > 0 {
		r.batchJobs = int(min(math.Ceil(opts.PerSecond/4), replayBatchJobs))
		r.limiter = rate.NewLimiter(rate.Limit(opts.PerSecond), r.batchJobs)
	}
	if opts.Again {
		filter.LetterState = LetterAny
	}
	err := r.run(ctx, filter)
	return r.result, err
}

type replay struct {
	in        *Inspector
	opts      ReplayOptions
	target    string
	batchJobs int
	limiter   *rate.Limiter
	result    ChangeResult
	tooLarge  int // jobs that the target refused even alone
}

func (r *replay) run(ctx context.Context, filter Filter) error {
	view, err := r.in.viewLettersFor(ctx, filter)
	if err != nil {
		return err
	}
	if !r.opts.DryRun {
		if _, err := admin.CheckTopic(ctx, r.in.client, r.target, kmsg.ACLOperationRead, kmsg.ACLOperationWrite); err != nil {
			return err
		}
		for _, box := range view.boxes {
			if err := box.ledger.settleClaims(ctx, r.target); err != nil {
				return err
			}
		}
	}
	var selection Selection
	if r.result, selection, err = view.selectLetters(ctx, filter, replayable); err != nil {
		return err
	}
	if proceed, err := r.opts.begin(r.result, selection); !proceed {
		return err
	}
	if err := view.prepareChange(ctx); err != nil {
		return err
	}
	if r.opts.Again {
		// Reopened letters are pending, so that an interrupted replay of them can go on like any other.
		filter.LetterState = LetterReplayed
		if err := view.mark(ctx, filter, eventReopened, nil); err != nil {
			return err
		}
		filter.LetterState = LetterPending
	}
	for _, box := range view.boxes {
		if err := r.drain(ctx, view, box, filter); err != nil {
			return err
		}
	}
	r.result.Skipped = r.result.Matched - r.result.Done - r.tooLarge
	if r.tooLarge > 0 {
		return admin.Remedy(kerr.MessageTooLarge,
			fmt.Sprintf("topic %q has no room for the jobs of %d letters, which stay pending", r.target, r.tooLarge),
			fmt.Sprintf("raise its max.message.bytes to %d", wire.MaxRecordBytes))
	}
	return nil
}

func replayable(l *storedLetter) bool {
	return !l.PayloadAtSource && wire.CheckLimits(l.Key, l.Value, l.Headers) == nil
}

func (r *replay) drain(ctx context.Context, view *letterView, box *mailbox, filter Filter) error {
	var batch []revival
	size := 0
	flush := func() error {
		if err := r.limiter.WaitN(ctx, len(batch)); err != nil {
			return err
		}
		done, tooLarge, err := box.ledger.replayOnce(ctx, r.target, batch)
		r.result.Done += done
		r.tooLarge += tooLarge
		r.opts.report(r.result)
		batch, size = nil, 0
		return err
	}
	err := view.each(ctx, box, filter, func(letter *storedLetter) error {
		if !replayable(letter) {
			return nil
		}
		record := r.revive(letter)
		batch = append(batch, revival{letter.Position.Partition, letter.Position.Offset, record})
		size += wire.Size(record.Key, record.Value, record.Headers)
		if len(batch) < r.batchJobs && size < replayBatchBytes {
			return nil
		}
		return flush()
	})
	if err != nil || len(batch) == 0 {
		return err
	}
	return flush()
}

// revive returns the record that runs a letter's job again. It shares no memory
// with the letter, which would keep a whole fetch alive.
func (r *replay) revive(letter *storedLetter) *kgo.Record {
	job := wire.Job{
		Key: bytes.Clone(letter.Key), Value: bytes.Clone(letter.Value),
		EnqueuedAt: letter.EnqueuedAt, Source: wire.Position(letter.Source), TopicID: letter.TopicID,
		Checkpoint: string(letter.LastCheckpoint),
	}
	for _, h := range letter.Headers {
		switch name := strings.ToLower(strings.TrimSpace(h.Key)); {
		case name == wire.HeaderDeadline, name == wire.HeaderReplayOf:
			continue
		case name == wire.HeaderAt && neverRan(letter):
			job.Due, _ = wire.ParseTime(h.Value) // a bad time makes the job malformed again
		case r.opts.ToQueue && (name == wire.HeaderAt || name == wire.HeaderID || name == wire.HeaderTopicID):
			continue
		}
		job.Headers = append(job.Headers, cloneHeader(h))
	}
	if now := time.Now(); job.Due.Before(now) {
		job.Due = now // from when its wait is measured
	}
	next := wire.Copy{Job: job}
	for _, h := range letter.unknown {
		next.Unknown = append(next.Unknown, cloneHeader(h))
	}
	record := next.Record(r.target)
	if r.opts.ToQueue {
		// The whole trailer goes: it is one group's state, and here would pass for the job's own headers.
		record.Headers = append(slices.Clip(job.Headers), kgo.RecordHeader{Key: wire.HeaderID, Value: []byte(letter.ID)})
		if letter.TopicID != "" {
			record.Headers = append(record.Headers, kgo.RecordHeader{Key: wire.HeaderTopicID, Value: []byte(letter.TopicID)})
		}
	}
	record.Headers = append(record.Headers, kgo.RecordHeader{Key: wire.HeaderReplayOf, Value: []byte(letter.Position.String())})
	return record
}

func cloneHeader(h kgo.RecordHeader) kgo.RecordHeader {
	return kgo.RecordHeader{Key: strings.Clone(h.Key), Value: bytes.Clone(h.Value)}
}

// neverRan reports whether a job's delay may still be ahead of it.
func neverRan(l *storedLetter) bool {
	return l.Attempt == 0 || l.ByBroker || l.Reason == shareq.ReasonWaitTooLong || l.Reason == shareq.ReasonDeliveryLimit
}
