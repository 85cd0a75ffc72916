package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/control"
	"github.com/shareq-go/shareq/internal/jobview"
	"github.com/shareq-go/shareq/internal/letters"
	"github.com/shareq-go/shareq/internal/observe"
	"github.com/shareq-go/shareq/internal/topology"
)

type doctor struct {
	queue *observe.Queue
	jobs  *jobview.View
}

// Examine makes every check. Each subject with nothing to report has one finding that is [OK].
func Examine(ctx context.Context, q *observe.Queue, jobs *jobview.View) []Finding {
	d := &doctor{queue: q, jobs: jobs}
	var findings []Finding
	examine := func(subject, healthy string, check func(*report)) (passed bool) {
		r := report{subject: subject}
		check(&r)
		if len(r.findings) == 0 {
			r.add(OK, "", healthy, "")
		}
		findings = append(findings, r.findings...)
		return !r.failed
	}
	if !examine("cluster", "reachable, with share groups", func(r *report) { d.examineCluster(ctx, r) }) {
		return findings
	}
	usable := map[string]bool{}
	for _, topic := range d.queue.Names.Topics() {
		examine("topic "+topic.Name, "keeps its "+topic.Holds, func(r *report) { usable[topic.Name] = d.examineTopic(ctx, r, topic) })
	}
	orders := new(control.View)
	if usable[d.queue.Names.Control] {
		examine("pauses and cancellations", "are within their limits", func(r *report) {
			if view, err := d.queue.Orders.Read(ctx); !r.fail(err) {
				orders = view
				d.examineOrders(ctx, r, view)
			}
		})
	}
	names, _ := d.queue.NamesAsRead(ctx) // the backlog's check reports a group that cannot be read
	for _, work := range names.ShareGroups() {
		var limits admin.Limits
		passed := examine("group "+work.Name, "skips no job", func(r *report) {
			if slices.Contains(names.JoinedGroups(), work) {
				limits = d.examineGroup(ctx, r, work)
			} else {
				r.fail(admin.CheckOrder(ctx, d.queue.Client, names))
			}
		})
		if passed && usable[work.Topic] {
			examine("backlog of "+work.Topic, "no partition is blocked", func(r *report) { d.examineBacklog(ctx, r, work, limits, orders.QueuePaused()) })
		}
	}
	if usable[d.queue.Names.Timers] {
		examine("timers", "none is stuck", func(r *report) { d.examineTimers(ctx, r) })
	}
	if usable[d.queue.Names.Gates] && usable[d.queue.Names.Timers] && usable[d.queue.Names.Retry] {
		examine("gates", "every permit has its job", func(r *report) { d.examineGates(ctx, r) })
		examine("batches", "none is abandoned or stands still", func(r *report) { d.examineBatches(ctx, r) })
	}
	return findings
}

func (d *doctor) examineCluster(ctx context.Context, r *report) {
	if r.fail(admin.CheckCluster(ctx, d.queue.Client)) {
		return
	}
	// Reading these takes ACLs on the cluster that few logins have, so they count only if they can be read.
	const replicas = "share.coordinator.state.topic.replication.factor"
	settings, _ := admin.BrokerSettings(ctx, d.queue.Client)
	cluster, err := kadm.NewClient(d.queue.Client).Metadata(ctx, "__share_group_state")
	if err == nil && errors.Is(cluster.Topics.Error(), kerr.UnknownTopicOrPartition) && settings.Int(replicas) > len(cluster.Brokers) {
		r.fail(admin.Remedy(nil, fmt.Sprintf("%s=%d needs more brokers than the %d there are, so workers join and get no jobs", replicas, settings.Int(replicas), len(cluster.Brokers)),
			"lower it, and share.coordinator.state.topic.min.isr, on the brokers"))
	}
}

func (d *doctor) examineGroup(ctx context.Context, r *report, work topology.ShareGroup) admin.Limits {
	if r.fail(admin.CheckGroupRead(ctx, d.queue.Client, work.Name)) || r.fail(admin.CheckGroupTypes(ctx, d.queue.Client, work.Name)) {
		return admin.Limits{}
	}
	if work.Name == d.queue.Names.Group {
		r.fail(admin.CheckNames(ctx, d.queue.Client, d.queue.Names))
	}
	settings, err := admin.GroupSettings(ctx, d.queue.Client, work.Name)
	if admin.Denied(err) {
		remedy := fmt.Sprintf("grant DescribeConfigs on group %q", work.Name)
		if d.queue.Config.DisableTimers {
			remedy += ", or else workers without timers start only with SHAREQ_DELIVERY_LIMIT"
		}
		r.add(Warning, harmUnchecked, "its settings cannot be read", remedy)
		return admin.Limits{}
	}
	if r.fail(err) {
		return admin.Limits{}
	}
	limits := admin.ReadLimits(ctx, d.queue.Client, settings)
	for _, flaw := range judgeGroup(settings, limits) {
		r.add(flaw.severity, flaw.harm, flaw.detail, flaw.remedy()).Fix = func(ctx context.Context) error {
			if flaw.setting == topology.OffsetReset { // where the group starts is settled first, as a worker would
				if _, _, err := admin.PrepareGroup(ctx, d.queue.Client, work); err != nil {
					return err
				}
			}
			return observe.NameGroupACL(admin.SetGroupSettings(ctx, d.queue.Client, work.Name, map[string]string{flaw.setting: flaw.want}), "AlterConfigs", work.Name)
		}
	}
	return limits
}

func (d *doctor) examineTopic(ctx context.Context, r *report, topic topology.Topic) (usable bool) {
	partitions, err := d.queue.CheckTopic(ctx, topic.Name, topic.Access[topology.Worker].Required()...)
	missing, isLedger := errors.Is(err, kerr.UnknownTopicOrPartition), topic.Kind == topology.LedgerTopic
	isDefaultLetters := topic.Kind == topology.DeadLetterTopic && d.queue.Config.DeadLetterTopic == ""
	switch {
	case isLedger && (missing || admin.Denied(err)):
		r.add(OK, "", "workers do not need it", "")
		return false
	case admin.Denied(err) && isDefaultLetters:
		known, _ := errors.AsType[*shareq.RemedyError](err) // as every denial of a topic is
		r.add(Warning, harmNoStart, "this login may not write to it, so its workers start only with another dead-letter topic or none",
			known.Remedy+", or give --dead-letter-topic if they use another")
		return false
	case missing && (isDefaultLetters || topic.Kind >= topology.WorkerTopic):
		r.add(Warning, harmNoStart, "it does not exist, so the first worker needs an ACL to create it", "run `shareq setup`")
		return false
	case r.fail(err), isLedger && r.fail(letters.CheckLedgerPartitions(topic.Name, partitions)):
		return false
	}

	settings, err := admin.TopicSettings(ctx, d.queue.Client, topic.Name)
	if admin.Denied(err) {
		r.add(Warning, harmUnchecked, "its settings cannot be read", fmt.Sprintf("grant DescribeConfigs on topic %q", topic.Name))
		return true
	}
	details, listErr := kadm.NewClient(d.queue.Client).ListTopics(ctx, topic.Name)
	if r.fail(errors.Join(err, listErr)) {
		return false
	}
	topic = admin.SizedForQueue(ctx, d.queue.Client, d.queue.Names.Queue, topic, settings)
	for _, flaw := range judgeTopic(topic, settings, details[topic.Name].Partitions.NumReplicas()) {
		var fix func(context.Context) error
		if topic.Kind != topology.QueueTopic {
			fix = func(ctx context.Context) error {
				return admin.SetTopicSetting(ctx, d.queue.Client, topic.Name, flaw.setting, flaw.want)
			}
		}
		r.add(flaw.severity, flaw.harm, flaw.detail, flaw.remedy()).Fix = fix
	}
	return true
}
