package inspect

import (
	"context"
	"slices"
	"time"

	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/jobview"
	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/rule"
	"github.com/shareq-go/shareq/internal/wait"
)

const (
	// stuckAfter is how long a job waits, or a gate or all slots stand still, before that is a finding.
	stuckAfter = time.Minute

	// Jobs are failing if those that are retrying are over one in failingShare of those that have come
	// and had their turn within failingWindow. Both are as in the alert ShareqJobsFailing.
	failingShare, failingWindow = 4, 5 * time.Minute

	// retentionAlarm is as in the alert ShareqPauseNearsRetention.
	retentionAlarm = 0.5

	// mostCounted is the most jobs that are counted one by one.
	mostCounted = 1000

	// mostPausedGates are looked at for mostBlockedGates that do not stand still for a pause.
	mostBlockedGates, mostPausedGates = 3, 100
	holdersWithin                     = 3 * time.Second
)

// Health is how a queue's jobs are getting on.
type Health struct {
	Stats Stats

	// Jobs counts those that are queued, scheduled, retrying, paused, waiting or dead. Running jobs that have no
	// lease count as queued. A count is -1 if it cannot be had.
	Jobs map[JobState]int64
	// Approximate means that there are too many jobs to look at each, while some
	// that count as queued or waiting may be cancelled, paused or delayed.
	Approximate bool

	// Findings is all that is amiss, faults first. None has [SeverityOK].
	Findings []Finding
}

// Health judges a queue from one look: whether its jobs are paused, late, failing or dying, and whether
// they wait for workers, for slots or at a gate that does not move. It costs little more than
// [Inspector.Stats], and leaves the settings to [Inspector.Diagnose].
func (in *Inspector) Health(ctx context.Context) (Health, error) {
	stats, err := in.Stats(ctx)
	if err != nil {
		return Health{}, err
	}
	s := signs{Health: Health{Stats: stats}}
	for _, read := range []func(context.Context, *signs) error{in.countJobs, in.readPauses, in.readArrivals, in.readSlots, in.readBlockedGates} {
		if err := read(ctx, &s); err != nil {
			return Health{}, err
		}
	}
	s.Findings = s.judge(time.Now())
	return s.Health, nil
}

// signs is all that a judgement goes by.
type signs struct {
	Health
	pauses       []Pause
	arrivals     int64 // within failingWindow; read only if some job is retrying
	workers      Workers
	blockedGates []blockedGate
}

type blockedGate struct {
	Gate
	holderState JobState // of the first; "" if it is not known
}

// countJobs looks at each job only where the brokers' figures can mislead: no worker has sorted out the backlog, or orders apply to it.
func (in *Inspector) countJobs(ctx context.Context, s *signs) error {
	stats := &s.Stats
	steps := stats.Steps
	due := stats.Backlog + stats.RetryBacklog + stats.DueTimers + steps.Due + stats.AwaitingTurn
	atGates := stats.WaitingAtGates + stats.DueAtGates - steps.Due - stats.AwaitingTurn
	s.Jobs = map[JobState]int64{
		JobQueued: due, JobScheduled: stats.WaitingTimers - stats.RetryingTimers + steps.Asleep, JobRetrying: stats.RetryingTimers + steps.Retrying,
		JobPaused: stats.PausedJobs, JobWaiting: atGates + steps.Waiting, JobDead: stats.DeadLetters,
	}
	atGates += steps.Waiting + steps.Asleep + steps.Retrying
	if stats.Backlog < 0 || stats.RetryBacklog < 0 {
		s.Jobs[JobQueued] = -1
		return nil
	}
	if stats.Paused {
		s.Jobs[JobQueued], s.Jobs[JobPaused] = 0, stats.PausedJobs+due
	}
	mayMislead := due+atGates > 0 && (stats.Workers == 0 || stats.Pauses+stats.CancelMarks > 0)
	if s.Approximate = mayMislead && due+atGates+stats.WaitingTimers+stats.PausedJobs > mostCounted; s.Approximate || !mayMislead {
		return nil
	}
	states := []JobState{JobQueued, JobScheduled, JobRetrying, JobPaused, JobWaiting}
	jobs, _, err := in.Jobs(ctx, Filter{States: states}, Page{Limit: jobview.MaxPageSize, MaxValueBytes: 1})
	if err != nil { // the brokers' figures stand
		s.Approximate = true
		return ctx.Err()
	}
	counted := map[JobState]int64{}
	for _, job := range jobs {
		counted[job.State]++
	}
	for _, state := range states {
		s.Jobs[state] = counted[state]
	}
	// The listing also has the jobs that may have ended, and Kafka's figure does not.
	s.Jobs[JobQueued], s.Jobs[JobPaused] = min(s.Jobs[JobQueued], due), min(s.Jobs[JobPaused], stats.PausedJobs+due)
	return nil
}

func (in *Inspector) readPauses(ctx context.Context, s *signs) (err error) {
	if s.Stats.Pauses > 0 {
		s.pauses, err = in.Pauses(ctx)
	}
	return err
}

// readArrivals leaves out the delayed jobs, which have not had their turn. No more of them have come than timers were written.
func (in *Inspector) readArrivals(ctx context.Context, s *signs) error {
	if s.Jobs[JobRetrying] == 0 {
		return nil
	}
	enqueued, err := in.countRecent(ctx, in.queue.Names.Queue)
	if err != nil || in.queue.Config.DisableTimers {
		s.arrivals = enqueued
		return err
	}
	timers, err := in.countRecent(ctx, in.queue.Names.Timers)
	s.arrivals = enqueued - min(s.Jobs[JobScheduled], timers)
	return err
}

// countRecent returns the records that a topic has got within failingWindow.
func (in *Inspector) countRecent(ctx context.Context, topic string) (records int64, err error) {
	first, err := kafkalog.FirstSince(ctx, in.queue.Client, topic, time.Now().Add(-failingWindow))
	if err != nil {
		return 0, err
	}
	spans, err := kafkalog.Spans(ctx, in.queue.Client, topic)
	for i := range min(len(first), len(spans)) {
		records += spans[i].End - first[i]
	}
	return records, err
}

// isLate reports whether a job that could run has been kept waiting.
func (s *signs) isLate() bool { return s.Stats.OldestAge > stuckAfter && s.Jobs[JobQueued] > 0 }

// readSlots asks the workers only if jobs are late, so that watching a healthy queue costs them nothing.
func (in *Inspector) readSlots(ctx context.Context, s *signs) (err error) {
	if !s.isLate() || s.Stats.Workers == 0 || in.queue.Config.DisableTimers {
		return nil
	}
	if s.workers, err = in.Workers(ctx); admin.Denied(err) {
		return nil
	}
	return err
}

// readBlockedGates leaves out those that stand still for a pause, or for want of workers, since other findings say that.
func (in *Inspector) readBlockedGates(ctx context.Context, s *signs) error {
	if s.Stats.WaitingAtGates == 0 || s.Stats.Paused || s.Stats.Workers == 0 {
		return nil
	}
	limit := mostBlockedGates
	if s.Stats.Pauses > 0 {
		limit = mostPausedGates
	}
	gates, err := in.busiestGates(ctx, limit, func(g wait.Gate) bool {
		opensByTime := g.Rule.Type == rule.Rate || !g.ThrottledUntil.IsZero()
		return g.Waiting > 0 && g.Holding > 0 && !opensByTime && time.Since(g.LastSent) > stuckAfter
	})
	gates = slices.DeleteFunc(gates, func(g Gate) bool { return len(g.Holders) == 0 }) // such a one has moved since
	if err != nil || len(gates) == 0 {
		return err
	}
	states := in.statesOfHolders(ctx, gates)
	for _, g := range gates {
		if state := states[g.Holders[0]]; state != JobPaused && len(s.blockedGates) < mostBlockedGates {
			s.blockedGates = append(s.blockedGates, blockedGate{Gate: g, holderState: state})
		}
	}
	return ctx.Err()
}

// statesOfHolders returns those of each gate's first, by id. It has none if a large backlog would have to be read first, or a login may not.
func (in *Inspector) statesOfHolders(ctx context.Context, gates []Gate) map[string]JobState {
	var ids []string
	for _, g := range gates {
		ids = append(ids, g.Holders[0])
	}
	ctx, cancel := context.WithTimeout(ctx, holdersWithin)
	defer cancel()
	jobs, _ := in.jobs.Find(ctx, ids, 1)
	states := map[string]JobState{}
	for _, job := range jobs {
		states[job.ID] = JobState(job.State)
	}
	return states
}
