package claim

import (
	"slices"
	"testing"
	"time"

	"github.com/shareq-go/shareq/internal/bubble"
	"github.com/shareq-go/shareq/internal/share"
	"github.com/shareq-go/shareq/internal/wire"
	"github.com/shareq-go/shareq/worker/internal/policy"
)

// ackLog is a lock that keeps what it is settled with.
type ackLog struct {
	Lock
	acks []share.Ack
}

func (l *ackLog) Settle(ack share.Ack) { l.acks = append(l.acks, ack) }

func TestADuplicateIsAcceptedOnlyOnceItsJobIsWrittenAgain(t *testing.T) {
	for name, c := range map[string]struct {
		begin func(*Claim)
		write string
		want  share.Ack
	}{
		"deferred": {func(c *Claim) { c.Step(policy.Event{Kind: policy.NoTurn, Now: time.Now()}) }, "timer is done", share.Accept},
		"leased":   {(*Claim).Lease, "lease is done", share.Accept},
		"lost":     {func(c *Claim) { c.Step(policy.Event{Kind: policy.Lost, Now: time.Now()}) }, "", share.Release},
	} {
		bubble.Test(t, func(t *testing.T) {
			w := newWorld(scenario{timers: true, facts: policy.Job{Deliveries: 1, Suspicion: 2}})
			defer w.manager.Close()
			duplicate, lock := &Claim{Job: w.claim.Job, Facts: w.claim.Facts}, new(ackLog)
			w.manager.Open(duplicate, lock)
			w.claim.Absorb(duplicate)
			if c.begin(w.claim); c.write != "" {
				if len(lock.acks) > 0 {
					t.Errorf("%s: the duplicate got %v before the write was confirmed", name, lock.acks)
				}
				w.do(t, c.write)
			}
			if !slices.Equal(lock.acks, []share.Ack{c.want}) {
				t.Errorf("%s: the duplicate got %v, want %v", name, lock.acks, c.want)
			}
		})
	}
}

func TestCopiesThatDifferAreNoDuplicates(t *testing.T) {
	for name, change := range map[string]func(*Claim){
		"suspicion":  func(c *Claim) { c.Job.Suspicion, c.Job.SuspectLimit, c.Job.Attempts = 3, 4, 2 },
		"id":         func(c *Claim) { c.Job.ID += "/then/1" },
		"birth":      func(c *Claim) { c.Job.Source.Offset++ },
		"checkpoint": func(c *Claim) { c.Job.Checkpoint = "7" },
		"stage":      func(c *Claim) { c.Job.ReadyAt = time.Unix(1, 0) }, // a callback that its gate has let through, and would not again
		"counts":     func(c *Claim) { c.Job.Headers = append(c.Job.Headers, wire.Batch{}.CountsHeader()) },
		"permits":    func(c *Claim) { c.Job.Permits = []wire.Permit{{}} },
	} {
		one, other := new(Claim), new(Claim)
		if change(other); one.Duplicates(other) != (name == "suspicion") {
			t.Errorf("with another %s, Duplicates is %t", name, one.Duplicates(other))
		}
	}
}
