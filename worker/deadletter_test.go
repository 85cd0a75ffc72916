package worker_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/kafkatest"
)

func rejectAll(context.Context, stepJob) error { return shareq.Permanent(errors.New("no")) }

func TestWithoutATopicAFinalFailureIsLoggedCountedAndHooked(t *testing.T) {
	inBothModes(t, withRig, 1, func(t *testing.T, r *rig) {
		id := r.add("s3cret", 1)[0]
		hooked := make(chan shareq.DeadLetter, 1)
		r.cfg.DeadLetterTopic, r.cfg.DisableDeadLetters = "", true
		r.cfg.HandleDeadLetter = func(_ context.Context, l shareq.DeadLetter) error {
			hooked <- l
			return nil
		}
		w := r.start(stepMux(rejectAll))
		r.drain()

		if l := kafkatest.Receive(t, "the hook", hooked); l.ID != id || l.Reason != shareq.ReasonPermanent || l.Error != "no" || l.Attempt != 1 {
			t.Errorf("the hook got %+v", l)
		}
		mustContain(t, w.log.String(), "level=ERROR", id, "reason=permanent")
		if w.metric("shareq_dead_letters_total", "permanent") != 1 || strings.Contains(w.log.String(), "s3cret") {
			t.Error("want one counted, and no payload in the log")
		}
	})
}

func (r *rig) setTopic(topic, name, value string) {
	r.t.Helper()
	altered, err := r.Admin.AlterTopicConfigs(r.t.Context(), []kadm.AlterConfig{{Name: name, Value: &value}}, topic)
	kafkatest.Must(r.t, err)
	kafkatest.Must(r.t, altered[0].Err)
}

func TestALetterOutwaitsAnUnwritableTopic(t *testing.T) {
	inBothModes(t, withRig, 1, func(t *testing.T, r *rig) {
		r.cfg.DeadLetterTopic = r.Topic(1, "max.message.bytes=70")
		ids := r.add("bad", 1)
		var runs journal
		w := r.start(stepMux(func(ctx context.Context, job stepJob) error {
			runs.note(job)
			return rejectAll(ctx, job)
		}))
		w.awaitMetric(1, "shareq_write_failures_total", "dead_letters")
		time.Sleep(6 * kafkatest.Lock) // longer than five deliveries would last
		mustContain(t, askProbe(w.Readiness()), "503", r.cfg.DeadLetterTopic)

		r.setTopic(r.cfg.DeadLetterTopic, "max.message.bytes", "1000000")
		r.drain()
		if l := r.onlyLetter(shareq.ReasonPermanent); l.ID != ids[0] || l.Error != "no" || l.Attempt != 1 {
			t.Errorf("letter = %+v", l)
		}
		runs.want(t, ids, 1)
		w.awaitReady()
	})
}

func TestLargeJobsAreRetriedAndTheirLettersHaveThePayload(t *testing.T) {
	inBothModes(t, withRig, 1, func(t *testing.T, r *rig) {
		const limit = 1048588 // of the queue and of the dead-letter topic
		nearLimit := make([]byte, limit-100-130)
		_, _ = rand.Read(nearLimit)
		payloads := map[string][]byte{"near": nearLimit, "squeezed": bytes.Repeat([]byte("compressible "), 3<<20/13), "small": []byte("x")}
		blob := shareq.NewTask[[]byte]("blob")
		queue, err := shareq.NewQueue(r.NewClient(kgo.ProducerBatchMaxBytes(4<<20)), r.cfg.Queue)
		kafkatest.Must(t, err)
		for id, payload := range payloads {
			_, err := blob.Enqueue(t.Context(), queue, payload, shareq.ID(id))
			kafkatest.Must(t, err)
		}
		r.cfg.Retry.MaxAttempts = 3
		mux := shareq.NewMux()
		blob.Handle(mux, func(context.Context, shareq.Job[[]byte]) error { return errors.New(strings.Repeat("long ", 5000)) })
		r.start(mux)
		r.drain()

		letters := r.letters()
		for _, l := range letters {
			if !bytes.Equal(l.Value, payloads[l.ID]) || l.Reason != shareq.ReasonExhausted || l.Attempt != 3 {
				t.Errorf("%s: %d bytes, %s after %d attempts", l.ID, len(l.Value), l.Reason, l.Attempt)
			}
		}
		for _, record := range r.Records(r.cfg.DeadLetterTopic) {
			if l, err := shareq.ParseDeadLetter(record); err != nil || l.PayloadAtSource != (l.ID == "near") {
				t.Errorf("%s: PayloadAtSource = %v, %v", l.ID, l.PayloadAtSource, err)
			}
		}
		if len(letters) != len(payloads) {
			t.Errorf("%d letters, want %d", len(letters), len(payloads))
		}
	})
}

func TestABatchThatDecompressesPastTheLimitIsADeadLetter(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	r.cfg.KafkaOptions = []kgo.Opt{kgo.MaxDecompressBatchBytes(2 << 20)} // in place of 64 MiB
	producer := r.NewClient(kgo.ProducerBatchMaxBytes(8 << 20))
	kafkatest.Must(t, producer.ProduceSync(t.Context(), &kgo.Record{Topic: r.cfg.Queue, Value: make([]byte, 3<<20)}).FirstErr())
	good := r.add("good", 3)
	var runs journal
	r.start(stepMux(runs.succeed))
	r.drain()
	runs.want(t, good, 1)
	if l := r.onlyLetter(shareq.ReasonMalformed); len(l.Value) != 3<<20 {
		t.Errorf("the letter leads to %d bytes", len(l.Value))
	}
}

func TestAMalformedTimerIsSetAside(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		var runs journal
		r.start(stepMux(runs.succeed)).awaitReady()
		r.Produce(&kgo.Record{Topic: r.names().Timers, Key: []byte("stray"), Value: []byte("not a timer")})
		ids := r.add("later", 1, shareq.After(500*time.Millisecond))
		r.drain()
		runs.want(t, ids, 1)
		if l := r.onlyLetter(shareq.ReasonMalformed); string(l.Value) != "not a timer" {
			t.Errorf("the letter has %q", l.Value)
		}
	})
}

func TestATopicThatIsMadeAnewAsksForARestart(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		r.cfg.DisableTimers, r.cfg.ShutdownTimeout = true, time.Millisecond
		r.add("bad", 1)
		w := r.start(stepMux(rejectAll))
		r.drain()
		_, err := r.Admin.DeleteTopic(t.Context(), r.cfg.DeadLetterTopic)
		kafkatest.Must(t, err)
		kafkatest.Eventually(t, "the topic is gone", func() bool {
			_, err := admin.CheckTopic(t.Context(), r.Client, r.cfg.DeadLetterTopic)
			return err != nil
		})
		r.CreateTopic(r.cfg.DeadLetterTopic, 1)

		ids := r.add("bad", 1)
		kafkatest.Eventually(t, "the worker asks for a restart", func() bool { return strings.Contains(askProbe(w.Liveness()), "must be restarted") })
		w.stop()
		r.start(stepMux(rejectAll))
		r.drain()
		if l := r.onlyLetter(shareq.ReasonPermanent); l.ID != ids[0] {
			t.Errorf("the new topic has the letter of %s", l.ID)
		}
	})
}
