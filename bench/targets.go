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
	workload string
	of       entrant
	what     string
	metric   metric
	relation relation
	bound    float64
	rivals   []entrant
}

// decoding is the allocations that are the user's type's, and depend on the Go version.
var decoding = func() float64 {
	data, _ := json.Marshal(job.New(0, 0))
	return testing.AllocsPerRun(100, func() { _ = json.Unmarshal(data, new(job.Args)) })
}()

var targets = []target{
	{"noop", shareqEntrant, "rate ÷ the kgo consumer's best", rate, atLeast, 1, kgoLoops},
	{"noop", shareqEntrant, "rate ÷ the Java consumer's best", rate, atLeast, 1.3, javaLoops},
	{"noop", shareqEntrant, "rate ÷ the better of River and Asynq", rate, atLeast, 15, peers},
	{"noop", shareqEntrant, "peak resident MiB", memory, under, 64, nil},
	{"noop", shareqEntrant, fmt.Sprint("allocations per job, ", decoding, " of them in json.Unmarshal of the arguments"), allocations, atMost, 6 + decoding, nil},
	{"enqueue-many", shareqEntrant, "rate ÷ the bare producer's with the same records", rate, atLeast, 0.8, keyedProducer},
	{"enqueue-many", shareqEntrant, "rate ÷ the better of River and Asynq", rate, atLeast, 3, peers},
	{"enqueue-one", shareqEntrant, "rate ÷ the bare producer's with the same records", rate, atLeast, 0.95, keyedProducer},
	{"enqueue-one", shareqEntrant, "rate ÷ the bare producer's with no keys", rate, atLeast, 0.85, bareProducer},
	{"enqueue-one", shareqEntrant, "rate ÷ the better of River and Asynq", rate, atLeast, 1.75, peers},
	{"raw", shareqEntrant, "rate ÷ the bare loop's best", rate, atLeast, 0.6, bareLoops},
	{"raw", shareqWrapped, "rate with a middleware ÷ the bare loop's best", rate, atLeast, 0.3, bareLoops},
	{"queues", fourQueues, "rate of four ÷ that of one", rate, atLeast, 0.9, shareqAlone},
	{"retry", shareqEntrant, "rate ÷ the better of River and Asynq", rate, atLeast, 8, peers},
	{"delayed", shareqEntrant, "rate ÷ the better of River and Asynq", rate, atLeast, 10, peers},
	{"unique", shareqEntrant, "rate ÷ the better of River and Asynq", rate, atLeast, 2, peers},
	{"sealed", shareqSealed, "rate ÷ plain jobs'", rate, atLeast, 0.6, shareqAlone},
	{"tracked", shareqEntrant, "rate ÷ the better of River and Asynq", rate, atLeast, 10, peers},
	{"mixed", shareqEntrant, "slots busy, %", slotsBusy, atLeast, 97, nil},
	{"mixed", shareqEntrant, "rate ÷ the better of River and Asynq", rate, above, 1, peers},
	{"mixed", shareqEntrant, "rate ÷ waiting for each poll of 500, the default", rate, atLeast, 7, slices.Concat(kgoDefault, javaDefault)},
	{"mixed-one", shareqEntrant, "slots busy, %", slotsBusy, atLeast, 90, nil},
	{"latency", shareqEntrant, "median ÷ the bare loop's", medianWait, atMost, 1.5, bareLoop},
	{"latency", shareqEntrant, "median ÷ the better of River and Asynq", medianWait, under, 1, peers},
	{"latency", shareqEntrant, "p99 ÷ the bare loop's", p99Wait, atMost, 1.5, bareLoop},
	{"limit", shareqEntrant, "rate ÷ River's with no limit", rate, atLeast, 3, riverAlone},
	{"fair", shareqEntrant, "rate ÷ River's with no tenants", rate, atLeast, 2, riverAlone},
	{"limit-latency", shareqEntrant, "median, ms", medianWait, under, 15, nil},
	{"steps", shareqEntrant, "rate ÷ DBOS's best", rate, atLeast, 10, dbosPollers},
	{"steps-latency", shareqEntrant, "median, ms", medianWait, under, 15, nil},
	{"signal-latency", shareqEntrant, "median, ms", medianWait, under, 15, nil},
	{"sleeping", shareqEntrant, "peak resident MiB", memory, under, 256, nil},
	{"outbox", shareqEntrant, "rate ÷ River's", rate, atLeast, 1, riverAlone},
	{"outbox-latency", shareqEntrant, "median, ms", medianWait, under, 50, nil},
	{"start", shareqEntrant, "time ÷ the Java consumer's", firstJob, under, 0.5, javaDefault},
	{"idle", shareqEntrant, "% of a core", idleCPU, under, 1, nil},
	{"noop-10x", shareqEntrant, "peak resident MiB", memory, under, 64, nil},
}

// comparisons have no bound. They stand beside the targets that would mislead alone.
var comparisons = []target{
	{workload: "noop", of: shareqFast, what: "rate with go-json ÷ the kgo consumer's best with encoding/json", metric: rate, rivals: kgoLoops},
	{workload: "noop", of: shareqFast, what: "rate ÷ the kgo consumer's, both with go-json", metric: rate, rivals: []entrant{kgoFast}},
	{workload: "mixed", of: shareqEntrant, what: "rate ÷ waiting for each poll of 16,000", metric: rate, rivals: kgoWidest},
}

// measured is NaN if a figure is missing.
func (t target) measured(r results) float64 {
	value := r.best(t.workload, t.metric, t.of)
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
