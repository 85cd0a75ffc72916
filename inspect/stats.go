package inspect

import (
	"context"
	"time"

	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/observe"
)

// Stats is a queue's state as the brokers have it, with or without workers.
type Stats struct {
	Queue, Group string

	// Workers counts the group's members that work this queue, full and draining ones too.
	Workers int

	// Backlog is the jobs in the queue's topic that are waiting or running, and
	// RetryBacklog the same for due retries and replays. A long backlog, or one behind
	// an open transaction, includes the markers and aborted records of transactions,
	// as Kafka counts it. Each is -1 while the share coordinator
	// does not say how far its group has come, and OldestAge is then negative too.
	Backlog, RetryBacklog int64

	// OldestAge is how long the oldest job of either backlog has been in its topic, the
	// first timer has been due, or the oldest job of a fair queue has awaited its turn.
	// Kafka tells how many jobs are done but not which, so a running job that later
	// ones have overtaken counts as younger than it is.
	OldestAge time.Duration

	WaitingTimers  int64 // delayed, snoozed or backing off
	RetryingTimers int64 // those of the waiting ones whose jobs have failed
	DueTimers      int64 // past their time, resumed or cancelled; they stay among the timers until a worker is about to be free
	Leases         int64 // long jobs and jobs with steps that are running, and are in no backlog

	// WaitingAtGates is the jobs that a rule or the queue's order holds back. They are in no
	// backlog, since more workers would not help them.
	WaitingAtGates int64
	// DueAtGates is the jobs whose turn at a gate has come, or whose next step is due, so that they wait only for a worker.
	DueAtGates int64
	// AwaitingTurn is those of them that are the backlog of a fair queue.
	AwaitingTurn int64

	Steps StepStats

	// Paused means that the whole queue is, and Pauses counts that pause and all others.
	Paused      bool
	Pauses      int
	PausedJobs  int64 // that wait among the timers, for a pause of an id, a kind or a header
	CancelMarks int   // cancellations that may still cover a job

	// RetentionUsed is, while the queue is paused, the age of its oldest job as a part of
	// that topic's retention. At 1, Kafka may remove the job, so running workers copy it on before.
	RetentionUsed float64

	// DeadLetters counts those that are neither replayed nor purged. It is -1 if the
	// login may not read them, as a worker's need not.
	DeadLetters int64
	// RecentDeaths is those of the dead letters that are from the last 15 minutes.
	RecentDeaths int64
}

// StepStats counts the jobs with steps that are in no backlog, and at no gate.
type StepStats struct {
	Waiting  int64 // for a signal or their children
	Asleep   int64 // or delayed, or snoozed
	Retrying int64
	Due      int64 // these are among [Stats.DueAtGates] too
	Running  int64 // and these among [Stats.Leases]
}

// recently is as in the alert ShareqDeadLetters.
const recently = 15 * time.Minute

// Stats reads the queue's state. The first call reads all dead letters, timers and gates, and later
// ones only what is new. For that it keeps about 80 bytes for each timer and each job at a gate.
func (in *Inspector) Stats(ctx context.Context) (Stats, error) {
	q := in.queue
	stats := Stats{Queue: q.Names.Queue, Group: q.Names.Group}
	var err error
	if stats.DeadLetters, stats.RecentDeaths, err = in.letters.Count(ctx, time.Now().Add(-recently)); admin.Denied(err) {
		stats.DeadLetters = -1
	} else if err != nil {
		return Stats{}, err
	}
	orders, err := q.Orders.ReadIfAny(ctx)
	if err != nil {
		return Stats{}, err
	}
	counts := orders.Counts()
	stats.Paused, stats.Pauses, stats.CancelMarks = orders.QueuePaused(), counts.Pauses, counts.Marks
	if stats.Backlog, err = in.addBacklog(ctx, q.Names.Group, q.Names.Queue, &stats); err != nil {
		return Stats{}, err
	}
	if stats.Workers, err = q.Workers(ctx); err != nil {
		return Stats{}, err
	}
	if !q.Config.DisableTimers {
		if err := in.addOwnTopics(ctx, &stats); err != nil {
			return Stats{}, err
		}
	}
	if stats.Backlog < 0 || stats.RetryBacklog < 0 {
		stats.OldestAge = -1
	}
	return stats, nil
}

// addBacklog returns a backlog's jobs, and takes its age into the stats.
func (in *Inspector) addBacklog(ctx context.Context, group, topic string, stats *Stats) (jobs int64, err error) {
	jobs, oldest, err := in.queue.MeasureBacklog(ctx, group, topic)
	stats.OldestAge = max(stats.OldestAge, oldest)
	if err != nil || jobs < 0 || !stats.Paused {
		return jobs, err
	}
	used, err := admin.RetentionUsed(ctx, in.queue.Client, topic, oldest)
	stats.RetentionUsed = max(stats.RetentionUsed, used)
	return jobs, err
}

// addOwnTopics passes over topics that the first worker has yet to create.
func (in *Inspector) addOwnTopics(ctx context.Context, stats *Stats) (err error) {
	q := in.queue
	if stats.RetryBacklog, err = in.addBacklog(ctx, q.Names.Retry, q.Names.Retry, stats); err != nil && !admin.Missing(err) {
		return err
	}
	timers, err := observe.Count(ctx, q.Waits.Timers)
	if err != nil && !admin.Missing(err) {
		return err
	}
	stats.WaitingTimers, stats.RetryingTimers, stats.DueTimers = int64(timers.Waiting), int64(timers.Retrying), int64(timers.Due)
	stats.Leases, stats.PausedJobs, stats.OldestAge = int64(timers.Leases), int64(timers.Paused), max(stats.OldestAge, timers.OldestDue)
	gates, err := observe.Count(ctx, q.Waits.Gates)
	stats.WaitingAtGates, stats.DueAtGates = int64(gates.Waiting), int64(gates.Due)
	stats.AwaitingTurn, stats.OldestAge = int64(gates.AwaitingTurn), max(stats.OldestAge, gates.OldestDue)
	homes := gates.Homes
	stats.Steps = StepStats{
		Waiting: int64(homes.Waiting), Asleep: int64(homes.Asleep), Retrying: int64(homes.Retrying), Due: int64(homes.Due), Running: int64(homes.Running),
	}
	stats.Leases += int64(gates.Leases)
	return err
}

// Settled counts the records of the queue's topic and the retry topic that workers are done with, or
// that retention has removed. Its growth is the queue's throughput, in which a job counts for each
// attempt, and once more for a delay or a gate.
func (in *Inspector) Settled(ctx context.Context) (records int64, err error) {
	for _, group := range in.queue.Names.ShareGroups() {
		progress, err := in.queue.Progress(ctx, group.Name, group.Topic)
		if err != nil && (!admin.Missing(err) || group.Topic == in.queue.Names.Queue) {
			return 0, err
		}
		for _, p := range progress {
			records += p.End - p.Backlog()
		}
	}
	return records, nil
}
