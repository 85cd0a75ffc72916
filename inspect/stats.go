package inspect

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/topology"
	"github.com/shareq-go/shareq/internal/wait/waitlog"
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

	// OldestAge is how long the oldest job of either backlog has been in its topic, or the
	// first timer has been due.
	// Kafka tells how many jobs are done but not which, so a running job that later
	// ones have overtaken counts as younger than it is.
	OldestAge time.Duration

	WaitingTimers int64 // delayed, snoozed or backing off
	DueTimers     int64 // past their time, resumed or cancelled; they stay among the timers until a worker is about to be free
	Leases        int64 // long jobs that are running, and are in no backlog

	// WaitingAtGates is the jobs that a rule or the queue's order holds back. They are in no
	// backlog, since more workers would not help them.
	WaitingAtGates int64
	// DueAtGates is the jobs whose turn at a gate has come, so that they wait only for a worker.
	DueAtGates int64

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
}

// Stats reads the queue's state. The first call reads all dead letters, timers and gates, and later
// ones only what is new. For that it keeps about 80 bytes for each timer and each job at a gate.
func (in *Inspector) Stats(ctx context.Context) (Stats, error) {
	stats := Stats{Queue: in.names.Queue, Group: in.names.Group}
	switch view, err := in.viewLetters(ctx); {
	case errors.Is(err, errNoLetterTopic):
	case admin.Denied(err):
		stats.DeadLetters = -1
	case err != nil:
		return Stats{}, err
	default:
		if err := view.count(ctx); err != nil {
			return Stats{}, err
		}
		for _, tally := range view.tallies {
			stats.DeadLetters += tally.pending
		}
	}
	orders, err := in.readOrdersIfAny(ctx)
	if err != nil {
		return Stats{}, err
	}
	counts := orders.Counts()
	stats.Paused, stats.Pauses, stats.CancelMarks = orders.QueuePaused(), counts.Pauses, counts.Marks
	if stats.Backlog, stats.OldestAge, err = in.measureBacklog(ctx, in.names.Group, in.names.Queue, &stats); err != nil {
		return Stats{}, err
	}
	members, err := in.members(ctx, in.names.Group, in.names.Queue)
	if err != nil {
		return Stats{}, err
	}
	stats.Workers = members.workers
	if !in.cfg.DisableTimers {
		if err := in.addOwnTopics(ctx, &stats); err != nil {
			return Stats{}, err
		}
	}
	return stats, nil
}

// Settled counts the records of the queue's topic and the retry topic that workers are done with, or
// that retention has removed. Its growth is the queue's throughput, in which a job counts for each
// attempt, and once more for a delay or a gate.
func (in *Inspector) Settled(ctx context.Context) (records int64, err error) {
	for _, group := range in.names.ShareGroups() {
		b, err := in.readBacklog(ctx, group)
		if err != nil {
			return 0, err
		}
		for _, p := range b.progress {
			records += p.End - p.Backlog()
		}
	}
	return records, nil
}

// addOwnTopics passes over topics that the first worker has yet to create.
func (in *Inspector) addOwnTopics(ctx context.Context, stats *Stats) error {
	backlog, age, err := in.measureBacklog(ctx, in.names.Retry, in.names.Retry, stats)
	if err != nil && !errors.Is(err, kerr.UnknownTopicOrPartition) {
		return err
	}
	stats.RetryBacklog = backlog
	if stats.Backlog < 0 || backlog < 0 {
		stats.OldestAge = -1
	} else {
		stats.OldestAge = max(stats.OldestAge, age)
	}

	var counts waitlog.Counts
	if _, err = admin.CheckTopic(ctx, in.client, in.names.Timers, kmsg.ACLOperationRead); err == nil {
		err = in.readTimers(ctx, func() (err error) {
			in.timers.Review(in.followed.view.TakeChanges())
			counts, err = in.timers.Count(ctx)
			return err
		})
	}
	if err != nil && !errors.Is(err, kerr.UnknownTopicOrPartition) {
		return err
	}
	stats.WaitingTimers, stats.DueTimers, stats.Leases = int64(counts.Waiting), int64(counts.Due), int64(counts.Leases)
	stats.PausedJobs = int64(counts.Paused)
	if stats.OldestAge >= 0 {
		stats.OldestAge = max(stats.OldestAge, counts.OldestDue)
	}
	gates, err := in.countGates(ctx)
	stats.WaitingAtGates, stats.DueAtGates = int64(gates.Waiting), int64(gates.Due)
	return err
}

// measureBacklog also raises the RetentionUsed of stats that are paused.
func (in *Inspector) measureBacklog(ctx context.Context, group, topic string, stats *Stats) (jobs int64, oldest time.Duration, err error) {
	progress, err := in.progress(ctx, group, topic)
	if errors.Is(err, admin.ErrBacklogUnknown) && ctx.Err() == nil {
		return -1, -1, nil
	}
	if err != nil {
		return 0, 0, err
	}
	for _, p := range progress {
		count, err := admin.CountJobs(ctx, in.client, topic, p)
		if err != nil {
			return 0, 0, err
		}
		jobs += count
	}
	if oldest, err = admin.OldestAge(ctx, in.client, topic, progress...); err != nil || !stats.Paused {
		return jobs, oldest, err
	}
	used, err := admin.RetentionUsed(ctx, in.client, topic, oldest)
	stats.RetentionUsed = max(stats.RetentionUsed, used)
	return jobs, oldest, err
}

func (in *Inspector) progress(ctx context.Context, group, topic string) ([]admin.Progress, error) {
	if _, err := in.checkTopic(ctx, topic, kmsg.ACLOperationRead); err != nil {
		return nil, err
	}
	var progress []admin.Progress
	err := admin.RideOut(ctx, func() (err error) { // another broker may not know a new topic yet
		progress, err = in.backlogs.Read(ctx, in.client, group, topic)
		return err
	})
	return progress, nameGroupACL(err, "Describe", group)
}

// checkTopic waits a moment for a topic that the user named, which may be new.
// The others are often missing for good.
func (in *Inspector) checkTopic(ctx context.Context, topic string, needed ...kmsg.ACLOperation) (partitions int, err error) {
	if topic == in.names.Queue || topic == in.cfg.DeadLetterTopic {
		return admin.RequireTopic(ctx, in.client, topic, needed...)
	}
	return admin.CheckTopic(ctx, in.client, topic, needed...)
}

// membership counts the workers of one topic in a share group.
type membership struct {
	workers    int
	subscribed int // of those, the ones that are neither full nor draining
}

func (in *Inspector) members(ctx context.Context, group, topic string) (membership, error) {
	members, err := admin.DescribeGroup(ctx, in.client, group)
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return membership{}, nameGroupACL(fmt.Errorf("describe group %q: %w", group, err), "Describe", group)
	}
	var count membership
	for _, member := range members {
		switch {
		case slices.Contains(member.SubscribedTopicNames, topic):
			count.workers++
			count.subscribed++
		case topology.MemberWorks(member.MemberID, topic), group == in.names.Retry: // only the queue's group may work other topics
			count.workers++
		}
	}
	if count.workers == 0 && topic == in.names.Queue {
		if names, err := in.namesAsRead(ctx); err != nil {
			return membership{}, err
		} else if names.Ordered { // its jobs run through the retry group
			return in.members(ctx, names.Retry, names.Retry)
		}
	}
	return count, nil
}

func nameGroupACL(err error, operation, group string) error {
	if errors.Is(err, kerr.GroupAuthorizationFailed) {
		return admin.MissingACL(err, operation, "group", group)
	}
	return err
}
