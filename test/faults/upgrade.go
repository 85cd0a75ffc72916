package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/shareq-go/shareq/test/checker"
	"github.com/shareq-go/shareq/test/workload"
)

// upgrade is a rolling deploy from the last release to this code, and back. Its jobs have statuses, and
// some have rules, are in batches or are cancelled, so each version's workers go on from what the other's have just written.
func upgrade(ctx context.Context, s *suite) error {
	released, err := releasedWorker(ctx, s.dir)
	if err != nil {
		return err
	}
	deploys := func(ctx context.Context, t *trial) error {
		over, end := context.WithCancel(ctx)
		var beside errgroup.Group
		beside.Go(func() error { return t.sendBatches(ctx, over) })
		err := t.roll(ctx, s.binary)
		if err == nil {
			err = t.roll(ctx, released)
		}
		end()
		return errors.Join(err, beside.Wait())
	}
	_, err = s.try(ctx, script{
		queue: "upgrade", rules: checker.Graceful, firstBinary: released, during: deploys,
		families: workload.Families{workload.Ordinary, workload.Ordinary, workload.Ordinary, workload.Ruled},
		steered:  true, batches: true, draw: drawSteeredPlan,
		// A released worker that stops gives its last writes 1.5 s, and then its jobs repeat. At the
		// full rate these jobs overload three brokers on two cores, which then take that long.
		jobCost: 3,
	})
	return err
}

// roll replaces the workers with those of a binary, gracefully and one after another.
func (t *trial) roll(ctx context.Context, binary string) error {
	for _, n := range t.nodes {
		n.binary.Store(&binary)
		if _, err := n.end(ctx, syscall.SIGTERM); err != nil {
			return err
		}
		if err := t.awaitResumption(ctx); err != nil {
			return err
		}
	}
	return nil
}

// releasedWorker builds the release's own fault suite, whose workers take the same workerSpec and keep the same ledger.
func releasedWorker(ctx context.Context, dir string) (binary string, err error) {
	find := exec.CommandContext(ctx, "scripts/release")
	find.Stderr = os.Stderr
	source, err := find.Output()
	if err != nil {
		return "", fmt.Errorf("scripts/release: %w", err)
	}
	binary = filepath.Join(dir, "released")
	build := exec.CommandContext(ctx, "go", "build", "-C", strings.TrimSpace(string(source)), "-o", binary, "./test/faults")
	if out, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build the released worker: %w\n%s", err, out)
	}
	return binary, nil
}
