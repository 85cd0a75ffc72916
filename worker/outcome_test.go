package worker_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkatest"
)

func TestResultsBecomeAcknowledgements(t *testing.T) {
	inBothModes(t, withRig, 3, func(t *testing.T, r *rig) {
		good, flaky, bad := r.add("good", 20), r.add("flaky", 5), r.add("bad", 1)
		var runs journal
		w := r.start(stepMux(func(_ context.Context, job stepJob) error {
			switch runs.note(job); {
			case job.Args.Do == "bad":
				return fmt.Errorf("wrapped: %w", shareq.Permanent(errors.New("never")))
			case job.Args.Do == "flaky" && job.Attempt == 1:
				return errors.New("not yet")
			}
			return nil
		}))
		r.drain()
		w.stop()

		runs.want(t, good, 1)
		runs.want(t, flaky, 1, 2)
		runs.want(t, bad, 1)
		r.onlyLetter(shareq.ReasonPermanent)
		for ack, want := range map[string]int{"accept": 25, "release": 5, "reject": 1} {
			if got := w.metric("shareq_acknowledgements_total", ack); got != want {
				t.Errorf("%d of %s, want %d", got, ack, want)
			}
		}
	})
}

func TestTheMessageIsTheSameOnEveryAttempt(t *testing.T) {
	inBothModes(t, withRig, 1, func(t *testing.T, r *rig) {
		before := time.Now().Truncate(time.Millisecond)
		r.Produce(&kgo.Record{Topic: r.cfg.Queue, Key: []byte("k"), Value: []byte(`{"N":9007199254740993}`), Headers: []kgo.RecordHeader{
			{Key: "shareq-kind", Value: []byte("step")}, {Key: "tenant", Value: []byte("acme")},
		}})
		r.cfg.Retry.MaxAttempts = 4
		seen := make(chan stepJob, 4)
		r.start(stepMux(func(_ context.Context, job stepJob) error {
			seen <- job
			return errors.New("again")
		}))
		r.drain()

		source := shareq.Position{Topic: r.cfg.Queue}
		for attempt := 1; attempt <= 4; attempt++ {
			job := kafkatest.Receive(t, "an attempt", seen)
			if job.Attempt != attempt || job.MaxAttempts != 4 || job.ID != source.String() || job.Source != source || job.Queue != r.cfg.Queue ||
				string(job.Key) != "k" || job.Args.N != 9007199254740993 || len(job.Headers) != 2 || job.Header("tenant") != "acme" ||
				job.EnqueuedAt.Before(before) || job.EnqueuedAt.After(time.Now()) {
				t.Errorf("attempt %d got %+v", attempt, job)
			}
		}
		l := r.onlyLetter(shareq.ReasonExhausted)
		if l.Attempt != 4 || l.Error != "again" || l.Source != source || l.Group != r.cfg.Queue || string(l.Key) != "k" ||
			string(l.Value) != `{"N":9007199254740993}` || len(l.Headers) != 2 || l.FailedAt.Before(before) {
			t.Errorf("letter = %+v", l)
		}
	})
}

type nilError struct{ text string }

func (e *nilError) Error() string { return e.text }

type explosive struct{}

func (*explosive) UnmarshalJSON([]byte) error { panic("in the decoder") }

func TestTheOnlySlotSurvivesBadHandlers(t *testing.T) {
	inBothModes(t, withRig, 1, func(t *testing.T, r *rig) {
		r.cfg.Concurrency, r.cfg.Retry.MaxAttempts = 1, 2
		want := map[string]string{
			r.add("panic", 1)[0]:     "panic: boom",
			r.add("typed nil", 1)[0]: "nil *worker_test.nilError",
			r.add("goexit", 1)[0]:    "runtime.Goexit",
		}
		decoded := shareq.NewTask[explosive]("explosive")
		id, err := decoded.Enqueue(t.Context(), r.queue, explosive{})
		kafkatest.Must(t, err)
		want[id] = "panic: in the decoder"
		good := r.add("good", 3)

		var runs journal
		mux := stepMux(func(_ context.Context, job stepJob) error {
			switch runs.note(job); job.Args.Do {
			case "panic":
				panic("boom")
			case "typed nil":
				return (*nilError)(nil)
			case "goexit":
				runtime.Goexit()
			}
			return nil
		})
		decoded.Handle(mux, func(context.Context, shareq.Job[explosive]) error { return nil })
		r.start(mux)
		r.drain()

		runs.want(t, good, 1)
		letters := r.letters()
		for _, l := range letters {
			if mustContain(t, l.Error, want[l.ID]); l.Reason != shareq.ReasonExhausted || l.Attempt != 2 {
				t.Errorf("letter %s is %s after %d attempts", l.ID, l.Reason, l.Attempt)
			}
		}
		if len(letters) != len(want) {
			t.Errorf("%d letters, want %d", len(letters), len(want))
		}
	})
}

func TestBadRecordsAreDeadLettersAndNeverRun(t *testing.T) {
	inBothModes(t, withRig, 1, func(t *testing.T, r *rig) {
		record := func(id string, value []byte, more ...kgo.RecordHeader) *kgo.Record {
			return &kgo.Record{Topic: r.cfg.Queue, Value: value, Headers: append(more,
				kgo.RecordHeader{Key: "shareq-kind", Value: []byte("step")}, kgo.RecordHeader{Key: "shareq-id", Value: []byte(id)})}
		}
		r.Produce(
			record("undecodable tombstone", nil), record("undecodable empty", []byte{}), record("undecodable null", []byte("null")),
			record("undecodable text", []byte("s3cret")), record("undecodable type", []byte(`{"N":"s3cret"}`)),
			record("malformed time", []byte("{}"), kgo.RecordHeader{Key: "shareq-at", Value: []byte("tomorrow")}),
			record("malformed headers", []byte("{}"), make([]kgo.RecordHeader, 300)...),
		)
		w := r.start(stepMux(func(_ context.Context, job stepJob) error {
			t.Errorf("%s ran", job.ID)
			return nil
		}))
		r.drain()

		letters := r.letters()
		for _, l := range letters {
			if !strings.HasPrefix(l.ID, string(l.Reason)) || (l.Value == nil) != (l.ID == "undecodable tombstone") {
				t.Errorf("%s: reason %s, value %q", l.ID, l.Reason, l.Value)
			}
		}
		if len(letters) != 7 || strings.Contains(w.log.String(), "s3cret") {
			t.Errorf("%d letters, want 7, and no payload in the log", len(letters))
		}
	})
}

func TestTheDefaultHandlerWorksAnExistingTopic(t *testing.T) {
	withRig(t, 2, func(t *testing.T, r *rig) {
		r.cfg.Group = kafkatest.Name()
		r.Produce(&kgo.Record{Topic: r.cfg.Queue, Value: []byte{0xff, 0}})
		values := make(chan []byte, 1)
		mux := shareq.NewMux()
		shareq.NewTask[[]byte](shareq.NoKind).Handle(mux, func(_ context.Context, job shareq.Job[[]byte]) error {
			values <- job.Args
			return nil
		})
		r.start(mux)
		if got := kafkatest.Receive(t, "the record", values); string(got) != "\xff\x00" {
			t.Errorf("got %q", got)
		}
		r.drain()
	})
}

func TestAnOldWorkerLeavesANewKindForTheNext(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		r.cfg.Retry = shareq.RetryPolicy{}
		ids := r.add("new", 1)
		old := shareq.NewMux()
		shareq.NewTask[step]("old").Handle(old, func(context.Context, stepJob) error { return nil })
		w := r.start(old)
		w.awaitMetric(3, "shareq_jobs_total", "(unknown)", "failed")
		w.stop()
		mustContain(t, w.log.String(), "no handler")

		var runs journal
		r.start(stepMux(runs.succeed))
		r.drain()
		runs.want(t, ids, 4)
		r.noLetters()
	})
}

func TestAHandlerMayKeepItsMessageAndContext(t *testing.T) {
	inBothModes(t, withRig, 1, func(t *testing.T, r *rig) {
		type kept struct {
			ctx context.Context
			msg *shareq.Message
		}
		r.cfg.Concurrency = 1
		ids := r.add("good", 200)
		runs := make(chan kept, len(ids))
		w := r.start(stepMux(func(context.Context, stepJob) error { return nil }, func(next shareq.Handler) shareq.Handler {
			return shareq.HandlerFunc(func(ctx context.Context, msg *shareq.Message) error {
				runs <- kept{ctx, msg}
				return next.Handle(ctx, msg)
			})
		}))
		r.drain()
		w.stop()

		close(runs)
		var found []string
		for run := range runs {
			args, err := stepTask.Decode(run.msg)
			if found = append(found, run.msg.ID); err != nil || ids[args.N] != run.msg.ID || run.ctx.Err() == nil {
				t.Fatalf("job %q now has %+v, %v, and its context's error is %v", run.msg.ID, args, err, run.ctx.Err())
			}
		}
		if slices.Sort(found); !slices.Equal(found, slices.Sorted(slices.Values(ids))) {
			t.Errorf("kept %v, want %v", found, ids)
		}
	})
}
