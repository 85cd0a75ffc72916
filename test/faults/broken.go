package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// defect is a statement put at the top of a function of the worker, to show that
// the checker can fail.
type defect struct {
	file, function, statement string

	scenario string
	breaks   []error
}

const openGate = "if g := m.changed.Front().Value.(*gate); g.waiting.len() > 0 { m.send(g, g.waiting.front(), now); return }"

var defects = map[string]defect{
	"accept-early":   {"worker/internal/claim/claim.go", "func (c *Claim) Step(", "if e.Kind == policy.CanStart { c.lock.Settle(share.Accept) }", "faults", []error{errLost}},
	"reject-early":   {"worker/internal/claim/letter.go", "func (w *write) tryLetter(", "w.lock.Settle(share.Reject)", "faults", []error{errLost}},
	"open-gates":     {"internal/gate/decide.go", "func (m *machine) takeTurn(", openGate, "gates", []error{errOverLimit, errOverRate, errRanDuplicate}},
	"early-callback": {"internal/gate/batch.go", "func (m *machine) decideBatch(", "for i := range g.batch.members.size * g.waiting.len() { g.batch.members.set(i, Skipped, true) }", "batches", []error{errAheadOfBatch, errFalseCounts}},
	"no-checkpoint":  {"worker/internal/claim/checkpoint.go", "func (c *Claim) Checkpoint(", "if c.m.cfg.Policy.Timers { done(nil); return }", "faults", []error{errRestarted}},
	"no-orders":      {"internal/control/view.go", "func (v *View) Check(", "if job != nil { return false, false }", "steering", []error{errRanCancelled, errRanPaused}},
	"lost-status":    {"worker/internal/claim/status.go", "func (w *write) writeStatus(", "if w.Job.Source.Offset%100 == 7 { then(); return }", "steering", []error{errFalseStatus}},
	"lost-permit":    {"worker/internal/claim/permit.go", "func (c *Claim) giveBack(", "if c.Job.Source.Offset%100 == 7 { c.Job.Permits = nil; done(); return }", "gates", []error{errUnfinished}},
	"lost-member":    {"worker/internal/claim/sequel.go", "func (w *write) writeSequel(", "if w.Job.Batch.IsMember() && w.Job.Batch.Index == 7 { then(); return }", "batches", []error{errNoCallback}},
	"lost-row":       {"outbox/round.go", "func (r *relay) prepare(", "rows = rows[min(1, len(rows)):]", "outbox", []error{errLost}},
	"no-order":       {"internal/gate/decide.go", "func (m *machine) takeTurn(", openGate, "ordered", []error{errOutOfOrder}},
}

func (d defect) apply(source string) (string, error) {
	before, function, found := strings.Cut(source, d.function)
	signature, body, _ := strings.Cut(function, "\n")
	if !found {
		return "", fmt.Errorf("%s no longer has %q", d.file, d.function)
	}
	return before + d.function + signature + "\n" + d.statement + "\n" + body, nil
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
func (d defect) build(ctx context.Context, dir string) (string, error) {
	source, err := os.ReadFile(d.file)
	if err != nil {
		return "", err
	}
	changed, err := d.apply(string(source))
	if err != nil {
		return "", err
	}
	file, overlay, binary := filepath.Join(dir, "broken.go"), filepath.Join(dir, "overlay.json"), filepath.Join(dir, "broken")
	replacements, err := json.Marshal(map[string]map[string]string{"Replace": {d.file: file}})
	if err := errors.Join(err, os.WriteFile(file, []byte(changed), 0o600), os.WriteFile(overlay, replacements, 0o600)); err != nil {
		return "", err
	}
	if out, err := exec.CommandContext(ctx, "go", "build", "-overlay", overlay, "-o", binary, "./test/faults").CombinedOutput(); err != nil {
		return "", fmt.Errorf("build the broken worker: %w\n%s", err, out)
	}
	return binary, nil
}

func (d defect) expectFound(result error) error {
	for _, rule := range d.breaks {
		if !errors.Is(result, rule) {
			return errors.Join(fmt.Errorf("the checker did not report %q", rule.Error()), result)
		}
	}
	log.Print("the checker has caught the broken worker: ", result)
	return nil
}
