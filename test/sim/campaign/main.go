// Command campaign runs both layers of the simulation side by side, or shows that they find known faults.
// Run it from the repository's root; ../README.md has the details.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"maps"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shareq-go/shareq/test/defect"
)

// layers are the packages whose TestSeeds are run.
var layers = map[string]string{"exact": "./worker/internal/exact", "whole": "./test/sim"}

func main() {
	log.SetFlags(log.Ltime)
	length := flag.Duration("for", time.Minute, "length of the campaign")
	firstSeed := flag.Uint64("first-seed", uint64(time.Now().Unix())*1000, "the seed to begin with (default: by the time)")
	broken := flag.Bool("broken", false, "put back each of some known faults, and pass only if a campaign finds it")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	c := campaign{flags: []string{"-campaign", length.String(), "-first-seed", strconv.FormatUint(*firstSeed, 10)}}
	var err error
	if c.dir, err = os.MkdirTemp("", "shareq-sim-"); err == nil && *broken {
		err = c.findDefects(ctx)
	} else if err == nil {
		err = c.run(ctx, os.Stdout)
	}
	stop()
	if err = errors.Join(err, os.RemoveAll(c.dir)); err != nil {
		log.Fatal("FAIL: ", err)
	}
	log.Print("PASS")
}

type campaign struct {
	dir     string
	flags   []string // of the tests
	overlay []string // of their builds
}

// failure is a layer that has found something.
type failure struct {
	layer string
	after time.Duration
	what  string
	seed  string // as a flag
}

func (f *failure) Error() string {
	return fmt.Sprintf("the %s layer has failed after %v (%s): %s", f.layer, f.after.Round(100*time.Millisecond), f.seed, f.what)
}

// run ends with the first layer that fails. It writes what that has printed, or else what both have.
func (c campaign) run(ctx context.Context, out io.Writer) error {
	for layer, path := range layers {
		// The tag gives kgo locks that fake time can pass. Without it, one seed in some thousands stops at one.
		build := exec.CommandContext(ctx, "go", slices.Concat([]string{"test", "-c", "-tags", "synctests", "-o", filepath.Join(c.dir, layer)}, c.overlay, []string{path})...)
		if output, err := build.CombinedOutput(); err != nil {
			return fmt.Errorf("build the %s layer: %w\n%s", layer, err, output)
		}
	}
	running, ctx := errgroup.WithContext(ctx)
	for layer := range layers {
		running.Go(func() error {
			began, flags := time.Now(), append([]string{"-test.run=^TestSeeds$", "-test.timeout=0"}, c.flags...)
			output, err := exec.CommandContext(ctx, filepath.Join(c.dir, layer), flags...).CombinedOutput()
			if ctx.Err() != nil {
				return ctx.Err()
			}
			fmt.Fprintf(out, "%s: %s", layer, output)
			if err != nil {
				return &failure{layer: layer, after: time.Since(began), what: string(firstFinding.Find(output)), seed: string(failedSeed.Find(output))}
			}
			return nil
		})
	}
	return running.Wait()
}

var (
	firstFinding = regexp.MustCompile(`\w+_test\.go:\d+: .*`)
	failedSeed   = regexp.MustCompile(`-seed \d+`)
)

func (c campaign) findDefects(ctx context.Context) (missed error) {
	for _, name := range slices.Sorted(maps.Keys(defects)) {
		overlay, err := defects[name].Overlay(c.dir)
		if err != nil {
			return err
		}
		c.overlay = []string{overlay}
		err = c.run(ctx, io.Discard)
		if found, ok := errors.AsType[*failure](err); ok && found.seed != "" {
			log.Printf("%s: %v", name, found)
		} else {
			missed = errors.Join(missed, fmt.Errorf("nothing has found that %s", name), err)
		}
	}
	return missed
}

// defects are faults that the product has had, and one for each guarantee of steps and tenants.
var defects = map[string]defect.Defect{
	"a slow write is sent again": {
		File: "worker/internal/claim/write.go", Function: "func (w *writes) Start(",
		Statement: `answer, isOver := done, false
			done = func(at wire.Position, err error) { if !isOver { isOver = true; answer(at, err) } }
			w.claim.after(5*time.Second, func() { done(wire.Position{}, errLeaseEnded) })`,
	},
	"a late renewal revives a lease": {
		File: "internal/wait/lease.go", Function: "func (f *firedTimers) has(",
		Statement: "if f != nil { return false }",
	},
	"a link waits at the gate of its chain's partition": {
		File: "internal/wait/entry.go", Function: "func KeyPartition(",
		Statement: "if job != nil { return job.Source.Partition }",
	},
	"a debounced job keeps its permit through a backoff": {
		File: "worker/internal/policy/policy.go", Function: "func (p *Policy) atGateIfDebounced(",
		Statement: "if job != nil { return d }",
	},
	"a skipped duplicate hides the result": {
		File: "internal/status/index.go", Function: "func rankOf(",
		Statement: "r.GaveWay = false",
	},
	"a bid is taken for the first without a look": {
		File: "internal/wait/bids.go", Function: "func (b *Bids) Standing(",
		Statement: "if b != nil { return First }",
	},
	"a timeout does not wait for the signals before it": {
		File: "internal/wait/homereview.go", Function: "func (hs *homes) review(",
		Statement: "hs.allArrivedBy = r.now",
	},
	"a job is chosen by its priority with no grant": {
		File: "internal/wait/grants.go", Function: "func (gs *gates) grantByPriority(",
		Statement: "if g != nil { return }",
	},
	"the end of a rate's run forgets its cost": {
		File: "internal/wait/entry.go", Function: "func (r Return) Encode(",
		Statement: "r.Permit.Cost = 0",
	},
	"a throttle closes no gate": {
		File: "internal/wait/throttle.go", Function: "func (gs *gates) throttledUntil(",
		Statement: "if g != nil { return 0 }",
	},
	"a put of the same times moves the next tick": {
		File: "internal/wait/stored.go", Function: "func (ss *storedSchedules) applyDefinition(",
		Statement: "s.times, s.stored = nil, progress{}",
	},
	"a crashing job is never marked as sent": {
		File: "worker/internal/claim/permit.go", Function: "func (c *Claim) markAsSent(",
		Statement: "if c != nil { return }",
	},
}
