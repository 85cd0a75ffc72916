package intake

import (
	"context"
	"sync"
	"time"

	"github.com/shareq-go/shareq/internal/idle"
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

	// slotlessJobs is what one fetch brings of a fair queue's own topic, whose jobs only go to their gates.
	slotlessJobs = 1000

	// rescuePatience is how long other queues wait for a rescue. One that takes longer cannot write.
	rescuePatience = time.Second
)

// Config is what an [Intake] needs. Its functions must not block.
type Config struct {
	Lists   *Lists
	Pool    *pool.Pool[Job]
	Scanner *Scanner

	Halted      func(now time.Time) bool
	HasExpiring func() bool
	Delivered   func([]share.Batch)
	WakeFetches func()
}

// Intake is the batches that are fetched and not yet opened. Their size is known only
// compressed, so they are opened one at a time, while the budget has room.
//
// A record that is late, near the delivery limit, is rescued: nothing else is opened,
// started or fetched until it is out of its topic, because anything may end the process.
type Intake struct {
	cfg    Config
	lists  *Lists
	policy *policy.Policy
	claims *claim.Manager
	queue  *pool.Queue[Job]
	budget *pool.Budget
	wake   idle.Signal
	cache  *share.Cache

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

// New returns an intake that opens nothing until it runs.
func New(cfg Config) *Intake {
	lists := &cfg.Lists.cfg
	in := &Intake{cfg: cfg, lists: cfg.Lists, policy: lists.Policy, claims: lists.Claims, queue: lists.Queue, wake: idle.NewSignal()}
	in.budget = in.queue.Budget()
	// An idle queue keeps its cache, which must leave it room to fetch.
	in.cache = share.NewCache(func() int { return min(in.budget.Limit()/8, in.budget.Guaranteed()/2) })
	return in
}

// Wake has the intake look again at whether it may open a batch.
func (in *Intake) Wake() { in.wake.Send() }

// Demand returns what to fetch now.
func (in *Intake) Demand() share.Demand {
	demand := in.slotDemand()
	if in.cfg.HasExpiring() {
		demand.ExpiringBytes = in.bytesToMove()
	}
	if in.lists.cfg.Fair && in.claims.HasRoomToMove() && !in.cfg.Halted(time.Now()) && !in.cfg.Scanner.scan.on.Load() {
		if demand.SlotlessBytes = in.bytesToMove() / 4; demand.SlotlessBytes > 0 {
			demand.Slotless = slotlessJobs
		}
	}
	return demand
}

// bytesToMove returns what may be fetched of the jobs that are written at once. They leave half of the budget to those that are to run.
func (in *Intake) bytesToMove() int {
	unopened, rescuing := in.State()
	if unopened || rescuing || in.lists.closed.Load() || in.claims.Unwritable() || in.claims.Congested() {
		return 0
	}
	return in.budget.Free() / 2
}

// wantingSlots returns how many of a batch's jobs count as ready from their fetch.
func wantingSlots(b *share.Batch) int {
	if b.Slotless {
		return 0
	}
	return b.Len()
}

// slotDemand is the queue's, unless a fetch would only spend deliveries.
func (in *Intake) slotDemand() share.Demand {
	jobs, load, sharers := in.queue.Demand()
	in.mu.Lock()
	bytes := min(in.budget.Free(), in.budget.Limit()/2-in.bytes) // the other half is for opening them
	in.mu.Unlock()
	if in.cfg.Halted(time.Now()) {
		return share.Demand{}
	}
	if in.cfg.Scanner.scan.on.Load() {
		return in.scanDemand(bytes / sharers)
	}
	if jobs == 0 || bytes <= 0 || in.claims.Unwritable() {
		in.lists.cfg.Changed() // the cause may be another queue's jobs, which do not wake this monitor
		return share.Demand{}
	}
	return share.Demand{Records: jobs, Bytes: max(bytes/sharers, 1), Roughly: load.Prefetch >= roughPrefetch}
}

// scanDemand is the demand during a scan, given the bytes that a fetch may bring.
func (in *Intake) scanDemand(bytes int) share.Demand {
	_, rescuing := in.State()
	switch {
	case rescuing:
	case in.lists.closed.Load(), in.budget.Free() <= 0, in.claims.Unwritable():
		in.cfg.Scanner.Leave() // waiting would not help
	case bytes > 0:
		return share.Demand{Records: 1, Bytes: bytes, Scan: true}
	}
	return share.Demand{}
}

// SetOutlook takes what the consumers have seen of the jobs that they have yet to fetch.
func (in *Intake) SetOutlook(outlook share.Outlook) {
	if outlook.Scanned {
		in.cfg.Scanner.Leave()
	}
	switch {
	case outlook.Backlogged:
		in.queue.SetSupply(pool.Backlogged)
	case outlook.Unchecked:
		in.queue.SetSupply(pool.Unchecked)
	default:
		in.queue.SetSupply(pool.Drained)
	}
}

// Deliver takes the batches of one fetch.
func (in *Intake) Deliver(batches []share.Batch) {
	if len(batches) == 0 {
		return
	}
	in.cfg.Delivered(batches)
	now := time.Now()
	jobs, bytes, nearlyLate, late := 0, 0, false, false
	for i := range batches {
		jobs += wantingSlots(&batches[i])
		bytes += batches[i].Bytes
		deliveries := batches[i].Last().Deliveries()
		nearlyLate = nearlyLate || (deliveries > 1 && in.policy.Late(deliveries+1))
		late = late || batches[i].Late
	}
	in.cfg.Scanner.scan.consider(nearlyLate, late, now)
	in.queue.Expect(jobs)
	in.budget.Add(bytes)

	in.mu.Lock()
	in.batches += len(batches)
	in.bytes += bytes
	for _, b := range batches {
		if b.Late {
			in.beginRescue()
			in.late = append(in.late, fetchedBatch{b, now})
		} else {
			in.rest = append(in.rest, fetchedBatch{b, now})
		}
	}
	in.mu.Unlock()
	in.wake.Send()
}

// Run opens batches until ctx ends.
func (in *Intake) Run(ctx context.Context) {
	var freed <-chan struct{}
	for ctx.Err() == nil {
		b, found, waiting := in.nextBatch()
		switch {
		case found:
			in.open(&b)
			freed = nil
		case waiting && freed == nil:
			freed = in.budget.Freed() // and look again, since bytes may have been freed just before
		default:
			select {
			case <-ctx.Done():
			case <-in.wake:
			case <-freed:
			}
			freed = nil
		}
	}
}

// nextBatch returns a batch that may be opened now, or whether any has to wait.
func (in *Intake) nextBatch() (b fetchedBatch, found, waiting bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	// A response can be larger than the budget, and then only opening it makes room.
	hasRoom := in.budget.Free() > 0 || in.budget.Used() <= in.bytes
	var from *[]fetchedBatch
	switch {
	case in.batches == 0:
		return b, false, false
	case len(in.late) > 0 && in.rescueBytes < in.budget.Limit()/6: // whatever else fills the budget
		from = &in.late
	case in.rescues == 0 && hasRoom && !in.claims.Congested():
		from = &in.rest
	default:
		return b, false, true
	}
	b, (*from)[0] = (*from)[0], fetchedBatch{}
	*from = (*from)[1:]
	return b, true, false
}

// open sends a batch's jobs on their way.
func (in *Intake) open(b *fetchedBatch) {
	items := make([]pool.Item[Job], 0, wantingSlots(&b.Batch))
	now := time.Now()
	since := now.Add(-min(now.Sub(b.at), PassOnAfter-leastChance))
	// A copy may be a suspect, which must not queue. Without timers, nothing would take
	// a job that needs no slot out of a full pool's list.
	readNow := b.Late || b.Expiring || b.Slotless || !in.policy.Timers || b.Last().Position().Topic == in.lists.cfg.RetryTopic
	cached := in.cache.Bytes()
	b.Open(in.cache, func(record share.Record) {
		if !readNow {
			items = append(items, unreadItem(record, since))
			return
		}
		c := in.lists.NewClaim(&record)
		if b.Late {
			in.rescue(c)
		}
		if b.Expiring {
			c.Step(policy.Event{Kind: policy.NotStarted, Now: now})
		} else if in.lists.Admit(c, now) {
			items = append(items, readItem(c, since))
		}
	})
	in.lists.push(in.lists.ready, items, wantingSlots(&b.Batch))

	freed := b.Bytes + cached - in.cache.Bytes()
	in.mu.Lock()
	in.batches--
	in.bytes -= freed
	in.mu.Unlock()
	in.budget.Add(-freed)
	if b.Late {
		in.endRescue(0)
	}
	if b.Bytes > 0 {
		in.cfg.WakeFetches()
	}
}

// rescue keeps all else waiting until the claim's job is out of its topic.
func (in *Intake) rescue(c *claim.Claim) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.beginRescue()
	bytes := c.Bytes() + claim.WaitingBytes
	in.rescueBytes += bytes
	c.OnRescued = func() { in.endRescue(bytes) }
}

// beginRescue needs the intake's lock.
func (in *Intake) beginRescue() {
	in.rescues++
	if in.rescues == 1 {
		resumePool := in.cfg.Pool.Pause()
		patience := time.AfterFunc(rescuePatience, resumePool)
		in.resume = []func(){in.lists.Pause(), resumePool, func() { patience.Stop() }}
	}
}

func (in *Intake) endRescue(bytes int) {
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
	in.wake.Send()
	if resume != nil {
		in.cfg.WakeFetches() // a scan goes on while the pool has no demand
	}
}

// LogUnrescued names the late records that a drain had no time to open.
func (in *Intake) LogUnrescued() {
	for _, b := range in.late {
		in.lists.cfg.Log.Error("stopping with jobs unread near their delivery limit; the broker archives those that have reached it, and only their source has them",
			"jobs", b.Len(), "up_to", b.Last().Position().String(), "deliveries", b.Last().Deliveries())
	}
}

// State returns whether any batch is unopened, and whether any job is being rescued.
func (in *Intake) State() (unopened, rescuing bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.batches > 0, in.rescues > 0
}
