package worker_test

import (
	"context"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/worker"
)

func TestRulesThatCannotHoldAreRefused(t *testing.T) {
	t.Parallel()
	unique, ordered := shareq.WithUnique(keyOf, 0), []worker.Queue{{Name: "events", Ordered: true}}
	for want, test := range map[string]struct {
		cfg          worker.Config
		rules, other []shareq.TaskOption
	}{
		"keep only one WithUnique or WithDebounce":                       {rules: []shareq.TaskOption{unique, oneAtOnce, shareq.WithDebounce(keyOf, 0, 0)}},
		`task "step" has the concurrency rule "key" twice`:               {rules: []shareq.TaskOption{oneAtOnce, oneAtOnce}, other: []shareq.TaskOption{oneAtOnce}},
		`share the concurrency rule "key", but give it different number`: {rules: []shareq.TaskOption{oneAtOnce}, other: []shareq.TaskOption{shareq.WithConcurrency(" key ", keyOf, 2)}},
		`DisableTimers: leaves no topic for the unique rule of task`:     {cfg: worker.Config{DisableTimers: true}, rules: []shareq.TaskOption{unique}},
		"Queues[0].Ordered: needs the worker's own topics":               {cfg: worker.Config{DisableTimers: true, Queues: ordered}},
		"Queues[0].Ordered: does not go with the unique rule":            {cfg: worker.Config{Queues: ordered}, rules: []shareq.TaskOption{unique}},
	} {
		mux := ruledMux(new(journal).succeed, test.rules...)
		shareq.NewTask[step]("other", test.other...).Handle(mux, new(journal).succeed)
		if test.cfg.Brokers = []string{"127.0.0.1:9092"}; test.cfg.Queues == nil {
			test.cfg.Queue = "mail"
		}
		_, err := worker.New(test.cfg, mux)
		mustContain(t, errorText(err), want)
	}
}

func TestAJobStaysUntilItsPermitIsBack(t *testing.T) {
	t.Parallel()
	r := newRigOn(t, kafkatest.StartFake(t), 1)
	in := r.readyInspector()
	var runs journal
	open := make(chan struct{})
	w := r.start(ruledMux(func(ctx context.Context, job stepJob) error {
		runs.note(job)
		return block(ctx, open)
	}, oneAtOnce, shareq.WithRate("starts", keyOf, 5, time.Millisecond)))
	ids := r.add("hang", 2)
	runs.await(t, 1)
	awaitWaiting(t, in, 1)
	fault := r.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: r.names().Gates, Err: kerr.TopicAuthorizationFailed, Count: -1})
	close(open)
	w.awaitMetric(3, "shareq_write_failures_total", "gates")
	mustContain(t, askProbe(w.Readiness()), r.names().Gates, "grant Write")
	if stats, err := in.Stats(t.Context()); err != nil || stats.RetryBacklog != 1 {
		t.Errorf("the job has left the backlog: %+v: %v", stats, err)
	}
	fault.Remove()
	r.drain()
	runs.want(t, ids, 1)
}
