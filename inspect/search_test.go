package inspect

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/jobview"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/internal/partlog"
	"github.com/shareq-go/shareq/internal/status"
	"github.com/shareq-go/shareq/internal/wait"
	"github.com/shareq-go/shareq/internal/wait/waitlog"
	"github.com/shareq-go/shareq/internal/wire"
)

func (r *rig) letterPages(filter Filter) func(Page) ([]string, string) {
	if filter.States == nil {
		filter.States = []JobState{JobDead}
	}
	return func(page Page) (ids []string, next string) {
		letters, next, err := r.Jobs(r.t.Context(), filter, page)
		must(r.t, err)
		for _, letter := range letters {
			ids = append(ids, letter.ID)
		}
		return ids, next
	}
}

func TestErrorsThatDifferInNumbersHaveOneCause(t *testing.T) {
	for text, want := range map[string]string{
		"user 17 not found":                      "user … not found",
		"dial tcp 10.0.0.1:5432:\n  i/o timeout": "dial tcp …: i/o timeout",
		"order 0b6e-11f0: HTTP 503":              "order …: HTTP 503",
		"unexpected Status Code: 404 after 1.5s": "unexpected Status Code: 404 after …",
		"bad \xff byte":                          "bad \uFFFD byte",
		"":                                       "",
	} {
		if got := jobview.CauseOf("k", "", text).Pattern; got != want {
			t.Errorf("the pattern of %q is %q, not %q", text, got, want)
		}
	}
}

func TestLettersAreGroupedAndSearched(t *testing.T) {
	r := readyRig(t)
	const n = 600
	var records []*kgo.Record
	for i := range n {
		letter := r.letter(i, "mail")
		letter.Error = fmt.Sprintf("Mailbox %d is full", i)
		if i%200 == 7 {
			letter = r.letter(i, "report")
			letter.Error = fmt.Sprintf("HTTP 500 for tenant-%d", i)
			letter.Headers = append(letter.Headers, kgo.RecordHeader{Key: "tenant", Value: []byte("acme")})
		}
		records = append(records, letter.Record(r.queue.Names.DeadLetters))
	}
	r.kafka.Produce(records...)
	mail, report := Cause{"mail", shareq.ReasonExhausted, "Mailbox … is full"}, Cause{"report", shareq.ReasonExhausted, "HTTP 500 for …"}
	wantGroups := func(want ...LetterGroup) {
		t.Helper()
		groups, others, err := r.DeadLetterGroups(t.Context())
		must(t, err)
		if diff := cmp.Diff(want, groups); diff != "" || others != 0 {
			t.Errorf("%d letters are in no group (-want +got):\n%s", others, diff)
		}
	}
	at := func(seconds time.Duration) time.Time { return failedAt.Add(seconds * time.Second) }
	wantGroups(LetterGroup{mail, n - 3, at(0), at(n - 1)}, LetterGroup{report, 3, at(7), at(407)})

	for _, filter := range []Filter{
		{Causes: []Cause{report}}, {Kinds: []string{"report"}}, {IDs: jobIDs(7, 407, 207)},
		{ErrorText: "http 500"}, {Headers: map[string][]string{"tenant": {"acme"}}},
	} {
		wantPages(t, jobIDs(407, 207, 7), r.letterPages(filter))
	}
	wantPages(t, jobIDs(9, 8), r.letterPages(Filter{Since: at(8), Until: at(10)}))

	result, err := r.Replay(t.Context(), Filter{Causes: []Cause{report}}, ReplayOptions{})
	wantResult(t, result, err, ChangeResult{Matched: 3, Done: 3})
	wantGroups(LetterGroup{mail, n - 3, at(0), at(n - 1)})
	wantPages(t, jobIDs(407, 207, 7), r.letterPages(Filter{States: []JobState{JobReplayed}}))
}

func TestCausesPastTheLimitAreCountedAndStillFound(t *testing.T) {
	r := readyRig(t)
	var records []*kgo.Record
	for i := range maxCauses + 5 {
		records = append(records, r.letter(i, fmt.Sprint("kind", i)).Record(r.queue.Names.DeadLetters))
	}
	r.kafka.Produce(records...)
	groups, others, err := r.DeadLetterGroups(t.Context())
	if err != nil || len(groups) != maxCauses || others != 5 {
		t.Fatalf("%d groups and %d others: %v", len(groups), others, err)
	}
	for i := range maxCauses + 5 {
		if kind := fmt.Sprint("kind", i); !slices.ContainsFunc(groups, func(g LetterGroup) bool { return g.Kind == kind }) {
			wantPages(t, jobIDs(i), r.letterPages(Filter{Kinds: []string{kind}}))
		}
	}
}

func TestASearchReportsProgressAndStopsWithItsContext(t *testing.T) {
	r := readyRig(t)
	r.bury(500)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var reports [][2]int64
	_, _, err := r.Jobs(ctx, Filter{States: []JobState{JobDead}, ErrorText: "nowhere"}, Page{Limit: 1, Progress: func(searched, total int64) {
		if total == 0 { // a store that has no such job
			return
		}
		if reports = append(reports, [2]int64{searched, total}); searched > 10 {
			cancel()
		}
	}})
	if want := [][2]int64{{0, 500}, {2, 500}, {18, 500}}; !errors.Is(err, context.Canceled) || !slices.Equal(reports, want) {
		t.Errorf("the search reported %v and ended with %v", reports, err)
	}
}

func TestTimerPagesFollowChangesAndFilters(t *testing.T) {
	r := readyRig(t)
	writer, err := waitlog.NewWriter(r.queue.Connection, r.queue.Names.Timers)
	must(t, err)
	defer writer.Close()
	soon := time.Now().Add(time.Hour)
	set := func(n int, kind string, attempts int) {
		job := wire.Copy{Job: r.letter(n, kind).Job, Attempts: attempts}
		if attempts > 0 {
			job.Error = fmt.Sprint("Try ", attempts)
		}
		must(t, writer.Write(t.Context(), wait.Timer{Key: jobID(n), Due: soon.Add(time.Duration(n) * time.Second), Record: job.Record("")}))
	}
	list := func(filter Filter) func(Page) ([]string, string) {
		return func(page Page) (ids []string, next string) {
			timers, next, err := r.Jobs(t.Context(), filter, page)
			must(t, err)
			for _, timer := range timers {
				ids = append(ids, timer.ID)
			}
			return ids, next
		}
	}
	for n := range 12 {
		set(n, []string{"even", "odd"}[n%2], 0)
	}
	wantPages(t, jobIDs(1, 3, 5, 7, 9, 11), list(Filter{Kinds: []string{"odd"}, States: []JobState{JobScheduled}}))
	for n := range 9 {
		must(t, writer.Write(t.Context(), wait.Deletion(jobID(n))))
	}
	set(10, "even", 2)
	set(0, "even", 1)
	wantPages(t, jobIDs(9, 11), list(Filter{States: []JobState{JobScheduled}}))
	wantPages(t, jobIDs(0, 10), list(Filter{States: []JobState{JobRetrying}}))
	wantPages(t, jobIDs(10), list(Filter{ErrorText: "try 2"}))
	wantPages(t, jobIDs(11), list(Filter{IDs: jobIDs(3, 11), States: []JobState{JobScheduled}}))
}

func TestFinishedJobsComeLatestFirst(t *testing.T) {
	r := readyRig(t)
	client, now := r.kafka.NewClient(kgo.RecordPartitioner(kgo.ManualPartitioner())), time.Now()
	var want []string
	for n := range 60 {
		s := status.Record{ID: jobID(n), Kind: "mail", State: status.Running, UpdatedAt: now.Add(time.Duration(n) * time.Second), Expires: now.Add(day)}
		s.Birth.Position = wire.Position{Topic: r.queue.Names.Queue, Offset: int64(n)}
		switch {
		case n == 0:
			s.State, s.Expires = status.Succeeded, now.Add(-time.Minute)
		case n%7 == 0:
			s.State, s.Error = status.Cancelled, fmt.Sprint("Failure ", n)
			want = slices.Insert(want, 0, s.ID)
		}
		record := s.Stored()
		record.Topic, record.Partition, record.Timestamp = r.queue.Names.Status, partlog.PartitionOf([]byte(s.ID), 2), s.UpdatedAt
		must(t, client.ProduceSync(t.Context(), record).FirstErr())
	}
	list := func(filter Filter) func(Page) ([]string, string) {
		return func(page Page) (ids []string, next string) {
			jobs, next, err := r.Jobs(t.Context(), filter, page)
			must(t, err)
			for _, job := range jobs {
				ids = append(ids, job.ID)
			}
			return ids, next
		}
	}
	wantPages(t, want, list(Filter{}))
	wantPages(t, jobIDs(49, 42), list(Filter{ErrorText: "failure 4"}))
}

func TestQueuesAreFoundByTheirTopicsOrWorkers(t *testing.T) {
	r := readyRig(t)
	second := newRig(t, r.kafka, Config{Queue: r.queue.Names.Queue, Group: "audit." + kafkatest.Name()}).setUp(2)
	plain := newRig(t, r.kafka, Config{DisableTimers: true}).setUp(1)
	plain.work(func(context.Context, shareq.Job[[]byte]) error { return nil })
	want := []Config{
		{Queue: r.queue.Names.Queue, Group: r.queue.Names.Group}, {Queue: r.queue.Names.Queue, Group: second.queue.Names.Group},
		{Queue: plain.queue.Names.Queue, Group: plain.queue.Names.Group, DisableTimers: true},
	}
	kafkatest.Eventually(t, "all three are found, and no retry topic", func() bool {
		found, err := FindQueues(t.Context(), r.kafka.Client)
		must(t, err)
		found = slices.DeleteFunc(found, func(c Config) bool {
			return c.Queue != r.queue.Names.Queue && c.Queue != plain.queue.Names.Queue && c.Queue != r.queue.Names.Retry
		})
		return len(found) == len(want) && !slices.ContainsFunc(want, func(c Config) bool {
			return !slices.ContainsFunc(found, func(f Config) bool { return cmp.Equal(c, f) })
		})
	})
}

func TestSettledGrowsAsJobsAreWorked(t *testing.T) {
	r := readyRig(t)
	r.enqueue(7)
	settled := func() int64 {
		records, err := r.Settled(t.Context())
		must(t, err)
		return records
	}
	if got := settled(); got != 0 {
		t.Errorf("%d records are settled before a worker has come", got)
	}
	r.work(func(context.Context, shareq.Job[[]byte]) error { return nil })
	kafkatest.Eventually(t, "all are settled", func() bool { return settled() == 7 })
}

func TestLettersOfOneInstantAreEachListedOnce(t *testing.T) {
	r := readyRig(t)
	for n := range 9 {
		letter := r.letter(n, "mail")
		letter.FailedAt = failedAt
		r.kafka.Produce(letter.Record(r.queue.Names.DeadLetters))
	}
	wantPages(t, r.letterIDs(Filter{}), r.letterPages(Filter{}))
}

func TestAPurgeSkipsWhatWasReplayedWhileItAsked(t *testing.T) {
	r := readyRig(t)
	r.bury(4)
	result, err := r.Purge(t.Context(), Filter{All: true}, ChangeOptions{Confirm: func(int) bool {
		_, err := r.Replay(t.Context(), Filter{Kinds: []string{"odd"}}, ReplayOptions{})
		return err == nil
	}})
	wantResult(t, result, err, ChangeResult{Matched: 4, Done: 2, Skipped: 2})
}
