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

// workerBinary returns this program or, for a defect, a build of it that has it.
func workerBinary(ctx context.Context, dir, broken string) (string, error) {
	d, ok := defects[broken]
	if !ok {
		return os.Executable()
	}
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
			return errors.Join(fmt.Errorf("the checker found no job of the broken worker that %s", rule.Error()), result)
		}
	}
	log.Print("the checker has caught the broken worker: ", result)
	return nil
}
