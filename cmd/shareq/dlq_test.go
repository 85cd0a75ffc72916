package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/internal/wire"
)

func TestExhaustedJobIsReplayedWithItsIDAndDigits(t *testing.T) {
	s := newSite(t)
	const args = `{"account":9007199254740993,"share":1.10}`
	runs := make(chan shareq.Job[[]byte], 9)
	cfg := s.workerConfig()
	cfg.Retry.MaxAttempts = 2
	work(t, cfg, func(ctx context.Context, job shareq.Job[[]byte]) error {
		runs <- job
		return shareq.RetryAfter(errors.Join(job.Checkpoint(ctx, "page 7"), errors.New("no luck")), time.Hour)
	})
	bystander := s.workerConfig()
	bystander.Group = kafkatest.Name()
	seen := make(chan string, 9)
	work(t, bystander, func(_ context.Context, job shareq.Job[[]byte]) error { seen <- job.ID; return nil })

	id := strings.TrimSpace(s.run("enqueue", s.queue, "raw", args))
	wantRun := func(attempt int) {
		t.Helper()
		if job := kafkatest.Receive(t, "a run", runs); job.ID != id || job.Attempt != attempt || string(job.Args) != args {
			t.Fatalf("want attempt %d of %s, got attempt %d of %s with %s", attempt, id, job.Attempt, job.ID, job.Args)
		}
	}
	wantRun(1)
	s.awaitStats(stats{Workers: 1, WaitingTimers: 1})
	s.expect(0, args, "timers", "list", "--json")
	s.expect(0, `"checkpoint":"page 7"`, "timers", "list", "--json")
	s.expect(0, "Ended the wait of 1 job", "timers", "run-now", "--id", id)
	wantRun(2)
	s.awaitStats(stats{Workers: 1, DeadLetters: 1})
	if got := s.letters("--reason", " Exhausted", "--since", "1 h"); len(got) != 1 || got[0].ID != id || string(got[0].Args) != args {
		t.Fatalf("the letters are %+v", got)
	}
	s.expect(0, "9007199254740993", "dlq", "show", id)
	s.expect(0, `"page 7"`, "dlq", "show", id)
	s.expect(0, `"checkpoint":"page 7"`, "dlq", "list", "--json")
	if raw := s.run("dlq", "show", s.queue, id, "--raw"); raw != args {
		t.Errorf("the raw payload is %s", raw)
	}

	s.expect(0, "Would replay 1 dead letter.", "dlq", "replay", "--dry-run")
	s.expect(0, "Replayed 1 dead letter.", "dlq", "replay")
	wantRun(1)
	s.awaitStats(stats{Workers: 1, WaitingTimers: 1})
	s.expect(1, "--yes", "timers", "cancel")
	s.typing("Y\r\n").expect(0, "Cancelled 1 waiting job.", "timers", "cancel")
	s.awaitStats(stats{Workers: 1})

	kafkatest.Receive(t, "the other group's run", seen)
	if len(seen) > 0 || len(s.kafka.Records(s.queue)) != 1 {
		t.Error("the replay reached another group")
	}
}

func TestTimersCancelSparesAJobOfAnotherKindWithTheSameID(t *testing.T) {
	s := newSite(t)
	work(t, s.workerConfig(), func(context.Context, shareq.Job[[]byte]) error { return nil })
	for _, kind := range []string{"raw", "other"} {
		s.run("enqueue", s.queue, kind, "--id", "order-17", "--delay", "1h")
	}
	s.awaitStats(stats{Workers: 1, WaitingTimers: 2})
	s.expect(0, "Cancelled 1 waiting job.", "timers", "cancel", "--kind", "raw", "--yes")
	s.expect(0, "Would cancel 1 waiting job.", "timers", "cancel", "--kind", "other", "--dry-run")
}

func TestReplayOfJobsThatFailAgainEnds(t *testing.T) {
	s := newSite(t)
	const jobs = 100
	var mu sync.Mutex
	runs := map[string]int{}
	work(t, s.workerConfig(), func(_ context.Context, job shareq.Job[[]byte]) error {
		mu.Lock()
		defer mu.Unlock()
		runs[job.ID]++
		return shareq.Permanent(errors.New("no luck"))
	})
	s.typing(strings.Repeat("{}\n", jobs)).run("enqueue", s.queue, "raw", "--file", "-")
	s.awaitStats(stats{Workers: 1, DeadLetters: jobs})
	// At this rate the first jobs have failed again long before the replay ends.
	s.expect(0, "Replayed 100 dead letters.", "dlq", "replay", "--rate", "50/s")
	s.awaitStats(stats{Workers: 1, DeadLetters: jobs})

	mu.Lock()
	defer mu.Unlock()
	for id, n := range runs {
		if n != 2 || len(runs) != jobs {
			t.Fatalf("%s, one of %d jobs, ran %d times", id, len(runs), n)
		}
	}
}

func TestInterruptedReplayIsRerun(t *testing.T) {
	for signal, code := range map[os.Signal]int{os.Interrupt: 130, os.Kill: -1} {
		t.Run(signal.String(), func(t *testing.T) {
			s := newSite(t)
			const letters = 300
			var records []*kgo.Record
			for n := range letters {
				records = append(records, s.letterRecord(n, "raw", "no luck", nil))
			}
			s.kafka.Produce(records...)

			replay := s.start("dlq", "replay", "--rate", "10")
			kafkatest.Eventually(t, "the replay has begun", func() bool { return len(s.kafka.Records(s.queue+".retry")) > 0 })
			if got := replay.stop(signal); got != code {
				t.Errorf("the exit code is %d", got)
			}
			s.run("dlq", "replay")
			s.expect(0, "Replayed 0 dead letters.", "dlq", "replay")

			copies, ids := s.kafka.Records(s.queue+".retry"), map[string]bool{}
			for _, record := range copies {
				job, err := wire.ParseCopy(record)
				must(t, err)
				ids[job.ID] = true
			}
			if len(copies) != letters || len(ids) != letters {
				t.Errorf("%d letters gave %d copies of %d jobs", letters, len(copies), len(ids))
			}
			s.expect(0, "With --again", "dlq", "replay", "--id", "job-0")
			s.expect(0, "Replayed 1 dead letter.", "dlq", "replay", "--again", "--id", "job-0")
		})
	}
}

func TestPurgeAsksFirst(t *testing.T) {
	s := newSite(t)
	s.kafka.Produce(s.letterRecord(0, "a", "", nil), s.letterRecord(1, "b", "", nil), s.letterRecord(2, "a", "", nil))
	s.expect(1, "nothing was changed", "dlq", "purge")
	s.typing("no\n").expect(1, "Purge 3 dead letters for good?", "dlq", "purge")
	s.expect(2, "it is empty", "dlq", "purge", "--yes", "--id", "")
	s.expect(0, "Would purge 2 dead letters.", "dlq", "purge", "--kind", "a", "--dry-run")
	if got := s.letters("--limit", "0"); len(got) != 3 {
		t.Fatalf("before any purge the letters are %+v", got)
	}
	s.typing("yes").expect(0, "Purged 2 dead letters.", "dlq", "purge", "--kind", "a")
	if got := s.letters("--state", "all"); len(got) != 1 || got[0].ID != "job-1" {
		t.Fatalf("after the purge the letters are %+v", got)
	}
	s.expect(1, `no dead letter has the id "job-0"`, "dlq", "show", "job-0")
}

func TestABlankValueWidensNoChange(t *testing.T) {
	s := newSite(t)
	s.kafka.Produce(s.letterRecord(0, "a", "", nil))
	for _, change := range [][]string{{"dlq", "purge"}, {"dlq", "replay"}, {"timers", "cancel"}, {"timers", "run-now"}} {
		for _, blank := range []string{"--id=", "--kind= ", "--header=", "--since=", "--until=0001-01-01", "--group=", "--queue= ", ""} {
			s.expect(2, "", append(change, "--yes", blank)...)
		}
	}
	s.expect(0, "Would purge 1 dead letter.", "dlq", "purge", "--state", "all", "--dry-run")
	s.expect(0, "Purged 1 dead letter.", "dlq", "purge", "--yes")
}

func TestOutputHasNoControlCodes(t *testing.T) {
	s := newSite(t)
	const hostile = "a\x1b[2J\x07\r\b\x7f\u009b\u202eb"
	s.kafka.Produce(
		s.letterRecord(0, hostile, hostile+"\n\tsecond line", []byte(hostile+"\xff\x9b")),
		s.letterRecord(1, "k", "", []byte("{\"text\":\"\x7f\u009b\u202e\"}")),
		&kgo.Record{Topic: s.queue + ".dlq", Headers: []kgo.RecordHeader{{Key: "shareq-dead-letter", Value: []byte(hostile)}}},
	)
	for _, args := range [][]string{
		{"dlq", "list"}, {"dlq", "list", "--json"}, {"dlq", "show", "job-0"}, {"dlq", "show", "job-1"}, {"dlq", "show", "job-1", "--json"},
		{"dlq", "show", hostile}, {"stats", "--group", hostile, "--disable-timers", "--dead-letter-topic", s.queue + ".dlq"}, {hostile},
	} {
		got := s.try(args...)
		text := got.stdout + got.stderr
		if text == "" || !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }) {
			t.Errorf("shareq %q printed %q", args, text)
		}
	}
	if got := s.letters(); got[0].Kind != hostile {
		t.Errorf("JSON changed the kind to %q", got[0].Kind)
	}
	if table := s.expect(0, fmt.Sprintf("Passed over 1 record, the first: unreadable record %s.dlq/0/2", s.queue), "dlq", "list"); strings.Count(table.stdout, "\n") != 3 {
		t.Errorf("two letters make this table:\n%s", table.stdout)
	}
}
