package main

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/shareq-go/shareq/bench/internal/job"
)

type relation string

const (
	atLeast relation = "at least"
	above   relation = "above"
	atMost  relation = "at most"
	under   relation = "under"
)

// target bounds a figure of shareq's or, if there are rivals, its ratio to the best of theirs.
type target struct {
	workload, what string
	metric         metric
	relation       relation
	bound          float64
	rivals         []entrant
}

// decoding is the allocations that are the user's type's, and depend on the Go version.
var decoding = func() float64 {
	data, _ := json.Marshal(job.New(0, 0))
	return testing.AllocsPerRun(100, func() { _ = json.Unmarshal(data, new(job.Args)) })
}()

var targets = []target{
	{"noop", "rate ÷ the kgo consumer's best", rate, atLeast, 1, kgoLoops},
	{"noop", "rate ÷ the Java consumer's best", rate, atLeast, 1.3, javaLoops},
	{"noop", "rate ÷ the better of River and Asynq", rate, atLeast, 15, peers},
	{"noop", "peak resident MiB", memory, under, 64, nil},
	{"noop", fmt.Sprint("allocations per job, ", decoding, " of them in json.Unmarshal of the arguments"), allocations, atMost, 6 + decoding, nil},
	{"enqueue-many", "rate ÷ the bare producer's with the same records", rate, atLeast, 0.8, keyedProducer},
	{"enqueue-many", "rate ÷ the better of River and Asynq", rate, atLeast, 3, peers},
	{"enqueue-one", "rate ÷ the bare producer's with the same records", rate, atLeast, 0.95, keyedProducer},
	{"enqueue-one", "rate ÷ the better of River and Asynq", rate, atLeast, 1.75, peers},
	{"raw", "rate ÷ the bare loop's best", rate, atLeast, 0.6, bareLoops},
	{"queues", "one queue's rate ÷ that of four", rate, atMost, 1 / 0.9, []entrant{fourQueues}},
	{"retry", "rate ÷ the better of River and Asynq", rate, atLeast, 5, peers},
	{"delayed", "rate ÷ the better of River and Asynq", rate, atLeast, 5, peers},
	{"unique", "rate ÷ the better of River and Asynq", rate, atLeast, 2, peers},
	{"tracked", "rate ÷ the better of River and Asynq", rate, atLeast, 5, peers},
	{"mixed", "slots busy, %", slotsBusy, atLeast, 97, nil},
	{"mixed", "rate ÷ the better of River and Asynq", rate, above, 1, peers},
	{"mixed", "rate ÷ waiting for each poll of 500, the default", rate, atLeast, 7, slices.Concat(kgoDefault, javaDefault)},
	{"mixed-one", "slots busy, %", slotsBusy, atLeast, 90, nil},
	{"latency", "median ÷ the bare loop's", medianWait, atMost, 1.5, bareLoop},
	{"latency", "median ÷ the better of River and Asynq", medianWait, under, 1, peers},
	{"latency", "p99 ÷ the bare loop's", p99Wait, atMost, 1.5, bareLoop},
	{"limit", "rate ÷ River's with no limit", rate, atLeast, 1, riverAlone},
	{"limit-latency", "median, ms", medianWait, under, 15, nil},
	{"outbox", "rate ÷ River's", rate, atLeast, 1, riverAlone},
	{"outbox-latency", "median, ms", medianWait, under, 50, nil},
	{"start", "time ÷ the Java consumer's", firstJob, under, 0.5, javaDefault},
	{"idle", "% of a core", idleCPU, under, 1, nil},
	{"noop-10x", "peak resident MiB", memory, under, 64, nil},
}

// measured is NaN if a figure is missing.
func (t target) measured(r results) float64 {
	value := r.best(t.workload, t.metric, shareqEntrant)
	if t.rivals != nil {
		value /= r.best(t.workload, t.metric, t.rivals...)
	}
	return value
}

func (t target) verdict(value float64) string {
	met := map[relation]bool{atLeast: value >= t.bound, above: value > t.bound, atMost: value <= t.bound, under: value < t.bound}
	switch {
	case math.IsNaN(value):
		return "not measured"
	case met[t.relation]:
		return "met"
	}
	return "**missed**"
}
