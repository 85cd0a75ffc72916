package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/shareq-go/shareq/test/checker"
	"github.com/shareq-go/shareq/test/defect"
)

// brokenWorker is a defect, and how the checker must catch it.
type brokenWorker struct {
	defect.Defect
	scenario string
	breaks   []error
}

func at(file, function, statement string) defect.Defect {
	return defect.Defect{File: file, Function: function, Statement: statement}
}

const openGate = "if g.waiting.len() > 0 { if g.due == nil { g.due = gs.due.PushBack(g) }; leave(&gs.changed, &g.changed); return g.waiting.front() }"

var defects = map[string]brokenWorker{
	"accept-early": {
		at("worker/internal/claim/claim.go", "func (c *Claim) Step(", "if e.Kind == policy.CanStart { c.lock.Settle(share.Accept) }"),
		"faults", []error{checker.ErrLost},
	},
	"reject-early": {
		at("worker/internal/claim/write.go", "func (w *writes) start(", "if w.claim.pending.Action == policy.DeadLetter { w.claim.lock.Settle(share.Reject) }"),
		"faults", []error{checker.ErrLost},
	},
	"open-gates": {
		at("internal/wait/turns.go", "func (gs *gates) review(", openGate),
		"gates", []error{checker.ErrOverLimit, checker.ErrOverRate, checker.ErrRanDuplicate},
	},
	"early-callback": {
		at("internal/wait/batch.go", "func (gs *gates) reviewBatch(", "for i := range g.batch.members.size * g.waiting.len() { g.batch.members.set(i, Skipped, true) }"),
		"batches", []error{checker.ErrAheadOfBatch, checker.ErrFalseCounts},
	},
	"no-checkpoint": {
		at("worker/internal/claim/checkpoint.go", "func (c *Claim) Checkpoint(", "if c.m.cfg.Policy.Timers { done(nil); return }"),
		"faults", []error{checker.ErrRestarted},
	},
	"no-orders": {
		at("internal/control/view.go", "func (v *View) Check(", "if job != nil { return false, false }"),
		"steering", []error{checker.ErrRanCancelled, checker.ErrRanPaused},
	},
	"lost-status": {
		at("worker/internal/policy/plan.go", "func (p *Policy) Plan(", "if s.Job.Source.Offset%100 == 7 { s.KeepStatus = 0 }"),
		"steering", []error{checker.ErrFalseStatus},
	},
	"lost-permit": {
		at("worker/internal/policy/plan.go", "func (s *State) returns(", "if s.Job.Source.Offset%100 == 7 { return nil }"),
		"gates", []error{errUnfinished},
	},
	"lost-member": {
		at("worker/internal/policy/plan.go", "func (s *State) successor(", "if s.Job.Batch.IsMember() && s.Job.Batch.Index == 7 { return nil }"),
		"batches", []error{checker.ErrNoCallback},
	},
	"lost-row": {
		at("outbox/round.go", "func (r *relay) prepare(", "rows = rows[min(1, len(rows)):]"),
		"outbox", []error{checker.ErrLost},
	},
	"no-journal": {
		at("worker/internal/claim/steps.go", "func (c *Claim) Record(", "if c != nil { done(nil); return }"),
		"steps", []error{checker.ErrStepRanAgain},
	},
	"no-signals": {
		at("internal/wait/signals.go", "func (ss *signals) signalFor(", "if j != nil { return nil }"),
		"steps", []error{checker.ErrFalseOutcome},
	},
	"two-ends": {
		at("worker/internal/claim/steps.go", "func (c *Claim) lastOfRun(",
			"if d.Action == policy.Accept && c.Job.Source.Offset%100 == 7 { c.run.Ending, d = &policy.Decision{Action: policy.Cancel}, &policy.Decision{} }"),
		"steps", []error{checker.ErrTwoEnds},
	},
	"no-once": {
		at("outbox/once.go", "func (d Dialect) Once(", "if tx != nil { return true, nil }"),
		"steps", []error{checker.ErrEffect},
	},
	"no-order": {
		at("internal/wait/turns.go", "func (gs *gates) review(", openGate),
		"ordered", []error{checker.ErrOutOfOrder},
	},
}

// tryDefects fails unless the checker finds each.
func (s *suite) tryDefects(ctx context.Context) (missed error) {
	patience = 30 * time.Second // a broken worker may never finish
	for _, s.defect = range s.broken {
		log.Print("defect: ", s.defect)
		d := defects[s.defect]
		var err error
		if s.binary, err = d.build(ctx, s.dir); err == nil {
			err = d.expectFound(s.run(ctx, d.scenario))
		}
		if err != nil {
			missed = errors.Join(missed, fmt.Errorf("%s: %w", s.defect, err))
		}
	}
	return missed
}

// build returns a binary of this program that has the defect.
func (d brokenWorker) build(ctx context.Context, dir string) (string, error) {
	overlay, err := d.Overlay(dir)
	if err != nil {
		return "", err
	}
	binary := filepath.Join(dir, "broken")
	if out, err := exec.CommandContext(ctx, "go", "build", overlay, "-o", binary, "./test/faults").CombinedOutput(); err != nil {
		return "", fmt.Errorf("build the broken worker: %w\n%s", err, out)
	}
	return binary, nil
}

func (d brokenWorker) expectFound(result error) error {
	for _, rule := range d.breaks {
		if !errors.Is(result, rule) {
			return errors.Join(fmt.Errorf("the checker did not report %q", rule.Error()), result)
		}
	}
	log.Print("the checker has caught the broken worker: ", result)
	return nil
}
