package metrics

import (
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/shareq-go/shareq/internal/rule"
	"github.com/shareq-go/shareq/internal/wait"
	"github.com/shareq-go/shareq/internal/wait/owner"
)

// Sample is a worker's state at one scrape.
type Sample struct {
	Slots, Busy, Stuck int
	Budget, BudgetUsed int
	Ready, Paused      bool
	CancelMarks        int
	Timers             wait.Counts
	Gates              map[rule.ID]owner.Load
	Backlog            *Backlog // nil if it cannot be read
}

// homes stands among a sample's rules for the jobs with steps.
var homes = rule.ID{Type: rule.Steps}

// Backlog is the whole group's figures, under the names that `shareq stats` gives them.
type Backlog struct {
	Queued, Retries int64
	WindowsUsed     map[Partition]float64
	RetentionUsed   float64 // read only while the queue is paused
}

// Partition is one partition of a topic.
type Partition struct {
	Topic  string
	Number int32
}

// gauges turns samples into series.
type gauges struct {
	sample                           func() Sample
	always                           []gauge
	queued, retry, window, retention *prometheus.Desc
	waiting, holding, longestHold    *prometheus.Desc
}

type gauge struct {
	desc  *prometheus.Desc
	value func(*Sample) int
}

func newGauges(labels prometheus.Labels, sample func() Sample) *gauges {
	desc := func(name, help string, variable ...string) *prometheus.Desc {
		return prometheus.NewDesc("shareq_"+name, help, variable, labels)
	}
	return &gauges{
		sample: sample,
		always: []gauge{
			{desc("slots", "Slots of the worker that the queue may use."), func(s *Sample) int { return s.Slots }},
			{desc("slots_busy", "Slots that the queue is using."), func(s *Sample) int { return s.Busy }},
			{desc("slots_stuck", "Handlers still running five seconds after their context ended."), func(s *Sample) int { return s.Stuck }},
			{desc("memory_budget_bytes", "The part of the memory budget that is for jobs outside a slot. The rest is for firing timers."), func(s *Sample) int { return s.Budget }},
			{desc("memory_budget_used_bytes", "Bytes of jobs that are fetched, waiting, held or being written."), func(s *Sample) int { return s.BudgetUsed }},
			{desc("worker_ready", "1 if the worker can take jobs and write what follows them."), func(s *Sample) int { return oneIf(s.Ready) }},
			{desc("timers_waiting", "Jobs that wait for their time, in the timer partitions that this worker owns."), func(s *Sample) int { return s.Timers.Waiting }},
			{desc("timers_due", "Timers past their time, resumed or cancelled that have not been sent to a worker yet, in the timer partitions that this worker owns."), func(s *Sample) int { return s.Timers.Due }},
			{desc("timers_leases", "Long jobs that run under a lease on any worker, in the timer partitions that this worker owns."), func(s *Sample) int { return s.Timers.Leases }},
			{desc("timers_paused", "Jobs that wait for the end of a pause, in the timer partitions that this worker owns."), func(s *Sample) int { return s.Timers.Paused }},
			{desc("gates_due", "Jobs whose turn at a gate has come, or whose next step is due, and that wait only for a worker, in the gate partitions that this worker owns."), (*Sample).dueAtGates},
			{desc("steps_suspended", "Jobs with steps that wait for a time, a signal or children, in the gate partitions that this worker owns."), func(s *Sample) int { return s.Gates[homes].Suspended }},
			{desc("steps_running", "Jobs with steps that run on any worker, in the gate partitions that this worker owns."), func(s *Sample) int { return s.Gates[homes].Leases }},
			{desc("stats_paused", "1 if the whole queue is paused."), func(s *Sample) int { return oneIf(s.Paused) }},
			{desc("stats_cancel_marks", "Cancellations that may still cover a job."), func(s *Sample) int { return s.CancelMarks }},
			{desc("stats_up", "Whether this scrape could read the queue."), func(s *Sample) int { return oneIf(s.Backlog != nil) }},
		},
		queued: desc("stats_backlog", "Jobs in the queue's topic that are waiting or running."),
		retry:  desc("stats_retry_backlog", "Due retries and replays that are waiting or running."),
		window: desc("stats_window_used_ratio", "About how much of a partition's window is in use. At 1 it delivers no new job.", "topic", "partition"),

		retention: desc("stats_paused_retention_used_ratio", "While the queue is paused, the age of its oldest job as a part of its topic's retention."),

		waiting:     desc("gate_waiting", "Jobs that wait at a rule's gates, in the gate partitions that this worker owns.", "type", "rule"),
		holding:     desc("gate_holding", "Jobs that hold a rule's permit, in the gate partitions that this worker owns.", "type", "rule"),
		longestHold: desc("gate_longest_hold_seconds", "How long a permit has been held at a gate that keeps other jobs out, in the gate partitions that this worker owns.", "type", "rule"),
	}
}

func (s *Sample) dueAtGates() (due int) {
	for _, load := range s.Gates {
		due += load.Due
	}
	return due
}

func oneIf(holds bool) int {
	if holds {
		return 1
	}
	return 0
}

func (g *gauges) Describe(descs chan<- *prometheus.Desc) {
	for _, each := range g.always {
		descs <- each.desc
	}
	descs <- g.queued
	descs <- g.retry
	descs <- g.window
	descs <- g.retention
	descs <- g.waiting
	descs <- g.holding
	descs <- g.longestHold
}

func (g *gauges) Collect(series chan<- prometheus.Metric) {
	send := func(desc *prometheus.Desc, value float64, labels ...string) {
		series <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	s := g.sample()
	for _, each := range g.always {
		send(each.desc, float64(each.value(&s)))
	}
	for id, load := range s.Gates {
		if id == homes {
			continue
		}
		typ, name := id.Type.String(), kindLabel(id.Name)
		send(g.waiting, float64(load.Waiting), typ, name)
		send(g.holding, float64(load.Holding), typ, name)
		send(g.longestHold, load.LongestHold.Seconds(), typ, name)
	}
	if s.Backlog == nil { // left out, because an autoscaler would take a zero or an old value for the truth
		return
	}
	send(g.queued, float64(s.Backlog.Queued))
	send(g.retry, float64(s.Backlog.Retries))
	send(g.retention, s.Backlog.RetentionUsed)
	for p, used := range s.Backlog.WindowsUsed {
		send(g.window, used, p.Topic, strconv.Itoa(int(p.Number)))
	}
}
