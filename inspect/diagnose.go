package inspect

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
	"github.com/shareq-go/shareq/internal/topology"
)

// Severity ranks a [Finding].
type Severity string

// The severities.
const (
	SeverityOK      Severity = "ok"
	SeverityWarning Severity = "warning" // could lose or stall jobs, or could not be checked
	SeverityFault   Severity = "fault"   // stops a worker from starting, or loses or stalls jobs
)

// Finding is the result of one check.
type Finding struct {
	Severity Severity
	Subject  string // such as "cluster", "topic mail" or "group mail"
	Detail   string
	Remedy   string

	// Fix, if not nil, carries the remedy out.
	Fix func(context.Context) error
}

// Diagnose runs the checks that a worker runs at its start, with this login's
// ACLs, and looks for settings and states that lose or stall jobs. Each subject
// with nothing to report has one finding of [SeverityOK]. If a partition may be blocked,
// it watches that for a few seconds. It fails only when ctx ends.
func (in *Inspector) Diagnose(ctx context.Context) ([]Finding, error) {
	var findings []Finding
	examine := func(subject, healthy string, check func(*report)) (passed bool) {
		r := report{subject: subject}
		check(&r)
		if len(r.findings) == 0 {
			r.add(SeverityOK, healthy, "", nil)
		}
		findings = append(findings, r.findings...)
		return !r.failed
	}
	if !examine("cluster", "reachable, with share groups", func(r *report) { in.examineCluster(ctx, r) }) {
		return findings, ctx.Err()
	}
	usable := map[string]bool{}
	for _, topic := range in.names.Topics() {
		examine("topic "+topic.Name, "keeps its "+topic.Holds, func(r *report) { usable[topic.Name] = in.examineTopic(ctx, r, topic) })
	}
	orders := new(control.View)
	if usable[in.names.Control] {
		examine("pauses and cancellations", "nothing is paused", func(r *report) {
			if view, err := in.readOrders(ctx); !r.fail(err) {
				orders = view
				in.examineOrders(ctx, r, view)
			}
		})
	}
	names, _ := in.namesAsRead(ctx) // the backlog's check reports a group that cannot be read
	for _, work := range names.ShareGroups() {
		var limits admin.Limits
		passed := examine("group "+work.Name, "skips no job", func(r *report) {
			if slices.Contains(names.JoinedGroups(), work) {
				limits = in.examineGroup(ctx, r, work)
			} else {
				r.fail(admin.CheckOrder(ctx, in.client, names))
			}
		})
		if passed && usable[work.Topic] {
			examine("backlog of "+work.Topic, "no partition is blocked", func(r *report) { in.examineBacklog(ctx, r, work, limits, orders.QueuePaused()) })
		}
	}
	if usable[in.names.Timers] {
		examine("timers", "none is overdue", func(r *report) { in.examineTimers(ctx, r, orders.QueuePaused()) })
	}
	if usable[in.names.Gates] && usable[in.names.Timers] && usable[in.names.Retry] {
		examine("gates", "every permit has its job", func(r *report) { in.examineGates(ctx, r, orders.QueuePaused()) })
		examine("batches", "none is abandoned or stands still", func(r *report) { in.examineBatches(ctx, r) })
	}
	return findings, ctx.Err()
}

// report gathers the findings about one subject.
type report struct {
	subject  string
	findings []Finding
	failed   bool // a check could not go on
}

func (r *report) add(severity Severity, detail, remedy string, fix func(context.Context) error) {
	r.findings = append(r.findings, Finding{severity, r.subject, detail, remedy, fix})
}

// fail reports an error as a fault, and whether there was one.
func (r *report) fail(err error) bool {
	if err == nil {
		return false
	}
	detail, remedy := err.Error(), "run the check again; if it fails again, the brokers' logs say why"
	if known, ok := errors.AsType[*shareq.RemedyError](err); ok {
		detail, remedy = known.Problem, known.Remedy
	}
	r.add(SeverityFault, detail, remedy, nil)
	r.failed = true
	return true
}

func (in *Inspector) examineCluster(ctx context.Context, r *report) {
	if r.fail(admin.CheckCluster(ctx, in.client)) {
		return
	}
	// Reading these takes ACLs on the cluster that few logins have, so they count only if they can be read.
	const replicas = "share.coordinator.state.topic.replication.factor"
	settings, _ := admin.BrokerSettings(ctx, in.client)
	cluster, err := kadm.NewClient(in.client).Metadata(ctx, "__share_group_state")
	if err == nil && errors.Is(cluster.Topics.Error(), kerr.UnknownTopicOrPartition) && settings.Int(replicas) > len(cluster.Brokers) {
		r.fail(admin.Remedy(nil, fmt.Sprintf("%s=%d needs more brokers than the %d there are, so workers join and get no jobs", replicas, settings.Int(replicas), len(cluster.Brokers)),
			"lower it, and share.coordinator.state.topic.min.isr, on the brokers"))
	}
}

func (in *Inspector) examineGroup(ctx context.Context, r *report, work topology.ShareGroup) admin.Limits {
	if r.fail(admin.CheckGroupRead(ctx, in.client, work.Name)) || r.fail(admin.CheckGroupTypes(ctx, in.client, work.Name)) {
		return admin.Limits{}
	}
	if work.Name == in.names.Group {
		r.fail(admin.CheckNames(ctx, in.client, in.names))
	}
	settings, err := admin.GroupSettings(ctx, in.client, work.Name)
	if admin.Denied(err) {
		remedy := fmt.Sprintf("grant DescribeConfigs on group %q", work.Name)
		if in.cfg.DisableTimers {
			remedy += ", or else workers without timers start only with SHAREQ_DELIVERY_LIMIT"
		}
		r.add(SeverityWarning, "its settings cannot be read", remedy, nil)
		return admin.Limits{}
	}
	if r.fail(err) {
		return admin.Limits{}
	}
	limits := admin.ReadLimits(ctx, in.client, settings)
	for _, flaw := range judgeGroup(settings, limits) {
		r.add(flaw.severity, flaw.detail, flaw.remedy(), func(ctx context.Context) error {
			if flaw.setting == topology.OffsetReset { // where the group starts is settled first, as a worker would
				if _, _, err := admin.PrepareGroup(ctx, in.client, work); err != nil {
					return err
				}
			}
			return nameGroupACL(admin.SetGroupSettings(ctx, in.client, work.Name, map[string]string{flaw.setting: flaw.want}), "AlterConfigs", work.Name)
		})
	}
	return limits
}

func (in *Inspector) examineTopic(ctx context.Context, r *report, topic topology.Topic) (usable bool) {
	partitions, err := in.checkTopic(ctx, topic.Name, topic.Access[topology.Worker].Required()...)
	missing, isLedger := errors.Is(err, kerr.UnknownTopicOrPartition), topic.Kind == topology.LedgerTopic
	isDefaultLetters := topic.Kind == topology.DeadLetterTopic && in.cfg.DeadLetterTopic == ""
	switch {
	case isLedger && (missing || admin.Denied(err)):
		r.add(SeverityOK, "workers do not need it", "", nil)
		return false
	case admin.Denied(err) && isDefaultLetters:
		known, _ := errors.AsType[*shareq.RemedyError](err) // as every denial of a topic is
		r.add(SeverityWarning, "this login may not write to it, so its workers start only with another dead-letter topic or none",
			known.Remedy+", or give --dead-letter-topic if they use another", nil)
		return false
	case missing && (isDefaultLetters || topic.Kind >= topology.WorkerTopic):
		r.add(SeverityWarning, "it does not exist, so the first worker needs an ACL to create it", "run `shareq setup`", nil)
		return false
	case r.fail(err), isLedger && r.fail(checkLedgerPartitions(topic.Name, partitions)):
		return false
	}

	settings, err := admin.TopicSettings(ctx, in.client, topic.Name)
	if admin.Denied(err) {
		r.add(SeverityWarning, "its settings cannot be read", fmt.Sprintf("grant DescribeConfigs on topic %q", topic.Name), nil)
		return true
	}
	details, listErr := kadm.NewClient(in.client).ListTopics(ctx, topic.Name)
	if r.fail(errors.Join(err, listErr)) {
		return false
	}
	for _, flaw := range judgeTopic(topic, settings, details[topic.Name].Partitions.NumReplicas()) {
		var fix func(context.Context) error
		if topic.Kind != topology.QueueTopic {
			fix = func(ctx context.Context) error {
				return admin.SetTopicSetting(ctx, in.client, topic.Name, flaw.setting, flaw.want)
			}
		}
		r.add(flaw.severity, flaw.detail, flaw.remedy(), fix)
	}
	return true
}
