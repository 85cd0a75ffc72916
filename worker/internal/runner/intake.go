package runner

import (
	"context"
	"sync"
	"time"

	"github.com/shareq-go/shareq/internal/share"
	"github.com/shareq-go/shareq/worker/internal/claim"
	"github.com/shareq-go/shareq/worker/internal/policy"
	"github.com/shareq-go/shareq/worker/internal/pool"
)

const (
	// At this prefetch the rest of a producer batch will start soon as well.
	roughPrefetch = 1000

	// leastChance is how long a job may wait for a slot however long it waited to be opened.
	leastChance = 100 * time.Millisecond

	// rescuePatience is how long other queues wait for a rescue. One that takes longer cannot write.
	rescuePatience = time.Second
)

// intake is the batches that are fetched and not yet opened. Their size is known only
// compressed, so they are opened one at a time, while the budget has room.
//
// A record that is late, near the delivery limit, is rescued: nothing else is opened,
// started or fetched until it is out of its topic, because anything may end the process.
type intake struct {
	wake  signal
	cache *share.Cache

	mu          sync.Mutex
	late, rest  []fetchedBatch
	batches     int // in those two, or being opened
	bytes       int // that the batches and the cache keep alive
	rescues     int
	rescueBytes int      // of the jobs being rescued
	resume      []func() // of the lists, while there are rescues
}

type fetchedBatch struct {
	share.Batch
	at time.Time
}

func (r *Runner) demand() share.Demand {
	demand := r.slotDemand()
	// Expiring jobs are written at once. They leave half of the budget to those that are to run.
	if r.hasExpiring() && !r.draining.Load() && !r.claims.Unwritable() && !r.claims.Congested() {
		if unopened, rescuing := r.intake.state(); !unopened && !rescuing {
			demand.ExpiringBytes = r.budget.Free() / 2
		}
	}
	return demand
}

// slotDemand is the queue's, unless a fetch would only spend deliveries.
func (r *Runner) slotDemand() share.Demand {
	jobs, load, sharers := r.queue.Demand()
	in := &r.intake
	in.mu.Lock()
	bytes := min(r.budget.Free(), r.budget.Limit()/2-in.bytes) // the other half is for opening them
	in.mu.Unlock()
	if r.orders.halted(time.Now()) {
		return share.Demand{}
	}
	if r.cfg.Pool.scan.on.Load() {
		return r.scanDemand(bytes / sharers)
	}
	if jobs == 0 || bytes <= 0 || r.claims.Unwritable() {
		r.nudge.send() // the cause may be another queue's jobs, which do not wake this monitor
		return share.Demand{}
	}
	return share.Demand{Records: jobs, Bytes: max(bytes/sharers, 1), Roughly: load.Prefetch >= roughPrefetch}
}

func (r *Runner) setOutlook(outlook share.Outlook) {
	if outlook.Scanned {
		r.cfg.Pool.leaveScan(r)
	}
	switch {
	case outlook.Backlogged:
		r.queue.SetSupply(pool.Backlogged)
	case outlook.Unchecked:
		r.queue.SetSupply(pool.Unchecked)
	default:
		r.queue.SetSupply(pool.Drained)
	}
}

// deliver takes the batches of one fetch.
func (r *Runner) deliver(batches []share.Batch) {
	if len(batches) == 0 {
		return
	}
	r.backlog.noteDelivered(batches)
	in, now := &r.intake, time.Now()
	r.considerScan(batches, now)
	jobs, bytes := 0, 0
	for i := range batches {
		jobs += batches[i].Len()
		bytes += batches[i].Bytes
	}
	r.queue.Expect(jobs)
	r.budget.Add(bytes)

	in.mu.Lock()
	in.batches += len(batches)
	in.bytes += bytes
	for _, b := range batches {
		if b.Late {
			r.beginRescue()
			in.late = append(in.late, fetchedBatch{b, now})
		} else {
			in.rest = append(in.rest, fetchedBatch{b, now})
		}
	}
	in.mu.Unlock()
	in.wake.send()
}

// openBatches is the intake's loop.
func (r *Runner) openBatches(ctx context.Context) {
	var freed <-chan struct{}
	for ctx.Err() == nil {
		b, found, waiting := r.nextBatch()
		switch {
		case found:
			r.open(&b)
			freed = nil
		case waiting && freed == nil:
			freed = r.budget.Freed() // and look again, since bytes may have been freed just before
		default:
			select {
			case <-ctx.Done():
			case <-r.intake.wake:
			case <-freed:
			}
			freed = nil
		}
	}
}

// nextBatch returns a batch that may be opened now, or whether any has to wait.
func (r *Runner) nextBatch() (b fetchedBatch, found, waiting bool) {
	in := &r.intake
	in.mu.Lock()
	defer in.mu.Unlock()
	// A response can be larger than the budget, and then only opening it makes room.
	hasRoom := r.budget.Free() > 0 || r.budget.Used() <= in.bytes
	var from *[]fetchedBatch
	switch {
	case in.batches == 0:
		return b, false, false
	case len(in.late) > 0 && in.rescueBytes < r.budget.Limit()/6: // whatever else fills the budget
		from = &in.late
	case in.rescues == 0 && hasRoom && !r.claims.Congested():
		from = &in.rest
	default:
		return b, false, true
	}
	b, (*from)[0] = (*from)[0], fetchedBatch{}
	*from = (*from)[1:]
	return b, true, false
}

// open sends a batch's jobs on their way.
func (r *Runner) open(b *fetchedBatch) {
	items := make([]pool.Item[Job], 0, b.Len())
	now := time.Now()
	since := now.Add(-min(now.Sub(b.at), passOnAfter-leastChance))
	// A copy may be a suspect, which must not queue. Without timers, nothing would take
	// a job that needs no slot out of a full pool's list.
	readNow := b.Late || b.Expiring || !r.policy.Timers || b.Last().Position().Topic == r.cfg.Names.Retry
	in := &r.intake
	cached := in.cache.Bytes()
	b.Open(in.cache, func(record share.Record) {
		if !readNow {
			items = append(items, unreadItem(record, since))
			return
		}
		c := r.newClaim(&record)
		if b.Late {
			r.rescue(c)
		}
		if b.Expiring {
			c.Step(policy.Event{Kind: policy.NotStarted, Now: now})
		} else if r.admit(c, now) {
			items = append(items, readItem(c, since))
		}
	})
	r.push(r.readyList, items, b.Len())

	freed := b.Bytes + cached - in.cache.Bytes()
	in.mu.Lock()
	in.batches--
	in.bytes -= freed
	in.mu.Unlock()
	r.budget.Add(-freed)
	if b.Late {
		r.endRescue(0)
	}
	if b.Bytes > 0 {
		r.scheduler.Wake()
	}
}

// rescue keeps all else waiting until the claim's job is out of its topic.
func (r *Runner) rescue(c *claim.Claim) {
	r.intake.mu.Lock()
	defer r.intake.mu.Unlock()
	r.beginRescue()
	bytes := c.Bytes() + readJobBytes
	r.intake.rescueBytes += bytes
	c.OnRescued = func() { r.endRescue(bytes) }
}

// beginRescue needs the intake's lock.
func (r *Runner) beginRescue() {
	in := &r.intake
	in.rescues++
	if in.rescues == 1 {
		resumePool := r.cfg.Pool.Pause()
		patience := time.AfterFunc(rescuePatience, resumePool)
		in.resume = []func(){r.suspectList.Pause(), r.readyList.Pause(), resumePool, func() { patience.Stop() }}
	}
}

func (r *Runner) endRescue(bytes int) {
	in := &r.intake
	var resume []func()
	in.mu.Lock()
	in.rescueBytes -= bytes
	in.rescues--
	if in.rescues == 0 {
		resume = in.resume
	}
	in.mu.Unlock()
	for _, list := range resume {
		list()
	}
	in.wake.send()
	if resume != nil {
		r.scheduler.Wake() // a scan goes on while the pool has no demand
	}
}

// logUnrescued names the late records that a drain had no time to open.
func (r *Runner) logUnrescued() {
	for _, b := range r.intake.late {
		r.cfg.Log.Error("stopping with jobs unread near their delivery limit; the broker archives those that have reached it, and only their source has them",
			"jobs", b.Len(), "up_to", b.Last().Position().String(), "deliveries", b.Last().Deliveries())
	}
}

// state returns whether any batch is unopened, and whether any job is being rescued.
func (in *intake) state() (unopened, rescuing bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.batches > 0, in.rescues > 0
}
