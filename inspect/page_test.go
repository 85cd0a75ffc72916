package inspect

import (
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/jobview"
	"github.com/shareq-go/shareq/internal/wait"
	"github.com/shareq-go/shareq/internal/wait/waitlog"
	"github.com/shareq-go/shareq/internal/wire"
)

// wantPages follows a listing's cursors, with several limits, and compares the ids.
func wantPages(t *testing.T, want []string, read func(Page) (ids []string, next string)) {
	t.Helper()
	for _, limit := range []int{1, 3, len(want), 0} {
		var got []string
		for page := (Page{Limit: limit}); len(got) <= len(want); {
			ids, next := read(page)
			if got, page.Cursor = append(got, ids...), " "+next; len(ids) == 0 || (limit > 0 && len(ids) > limit) {
				t.Fatalf("limit %d: a page has %v", limit, ids)
			}
			if next == "" {
				break
			}
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("limit %d (-want +got):\n%s", limit, diff)
		}
	}
}

func jobIDs(numbers ...int) (ids []string) {
	for _, n := range numbers {
		ids = append(ids, jobID(n))
	}
	return ids
}

func TestQueuedJobsComeOldestFirstAndEachOnce(t *testing.T) {
	r := readyRig(t)
	client, start := r.kafka.NewClient(kgo.RecordPartitioner(kgo.ManualPartitioner())), time.Now().Add(-time.Hour)
	// Job 3 has an older time than the one before it in its partition.
	for n, at := range [][2]int{{0, 1}, {1, 2}, {0, 5}, {0, 0}, {1, 3}, {1, 6}} {
		record := &kgo.Record{
			Topic: r.queue.Names.Queue, Partition: int32(at[0]), Timestamp: start.Add(time.Duration(at[1]) * time.Second),
			Headers: []kgo.RecordHeader{{Key: wire.HeaderID, Value: []byte(jobID(n))}},
		}
		must(t, client.ProduceSync(t.Context(), record).FirstErr())
	}
	r.kafka.Produce((&wire.Copy{Job: r.letter(6, "retried").Job, Attempts: 2}).Record(r.queue.Names.Retry))
	must(t, r.Cancel(t.Context(), Match{ID: jobID(1)}))
	must(t, r.Pause(t.Context(), Match{Kind: "retried"}))
	list := func(filter Filter) func(Page) ([]string, string) {
		return func(page Page) (ids []string, next string) {
			jobs, next, err := r.Jobs(t.Context(), filter, page)
			must(t, err)
			for _, job := range jobs {
				if want := map[string]JobState{jobID(1): JobCancelled, jobID(6): JobPaused}[job.ID]; job.State != want && (want != "" || job.State != JobQueued) {
					t.Errorf("%s is %s", job.ID, job.State)
				}
				ids = append(ids, job.ID)
			}
			return ids, next
		}
	}
	wantPages(t, jobIDs(0, 1, 4, 2, 3, 5, 6), list(Filter{}))
	wantPages(t, jobIDs(2, 5), list(Filter{IDs: jobIDs(5, 2), States: []JobState{JobQueued}}))
	wantPages(t, jobIDs(5, 1, 2), list(Filter{IDs: jobIDs(5, 1, 2)}))
}

func TestLettersComeNewestFirstAndTimersSoonestFirst(t *testing.T) {
	r := readyRig(t)
	writer, err := waitlog.NewWriter(r.queue.Connection, r.queue.Names.Timers)
	must(t, err)
	defer writer.Close()
	soon := time.Now().Add(time.Hour)
	for _, n := range []int{2, 0, 4, 1, 3} {
		letter := r.letter(n, "mail")
		letter.FailedAt = soon.Add(time.Duration(n) * time.Second)
		r.kafka.Produce(letter.Record(r.queue.Names.DeadLetters))
		must(t, writer.Write(t.Context(), wait.Timer{Key: jobID(n), Due: letter.FailedAt, Record: (&wire.Copy{Job: letter.Job}).Record("")}))
	}
	want := jobIDs(0, 1, 2, 3, 4)
	wantPages(t, want, func(page Page) (ids []string, next string) {
		timers, next, err := r.Jobs(t.Context(), Filter{States: []JobState{JobScheduled}}, page)
		must(t, err)
		for _, timer := range timers {
			ids = append(ids, timer.ID)
		}
		return ids, next
	})
	slices.Reverse(want)
	wantPages(t, want, r.letterPages(Filter{}))
	for _, cursor := range []string{jobview.Cursor{Listing: "batches"}.String(), "junk", "e30"} {
		_, _, err = r.Jobs(t.Context(), Filter{}, Page{Cursor: cursor})
		wantError(t, err, "not the cursor of a page of jobs")
	}
}

func TestStatsFollowTheTimersAsTheyChange(t *testing.T) {
	r := readyRig(t)
	writer, err := waitlog.NewWriter(r.queue.Connection, r.queue.Names.Timers)
	must(t, err)
	defer writer.Close()
	set := func(key string, due time.Time) {
		must(t, writer.Write(t.Context(), wait.Timer{Key: key, Due: due, Record: (&wire.Copy{Job: r.letter(0, "mail").Job}).Record("")}))
	}
	want := func(waiting, due, paused int64) {
		t.Helper()
		if s := r.stats(); s.WaitingTimers != waiting || s.DueTimers != due || s.PausedJobs != paused {
			t.Errorf("the stats are %+v", s)
		}
	}
	must(t, r.Pause(t.Context(), Match{Kind: "mail"}))
	set("a", time.Now().Add(time.Hour))
	set("b", wait.PausedDue())
	want(1, 0, 1)
	must(t, r.Resume(t.Context(), Match{Kind: "mail"}))
	want(1, 1, 0)
	set("b", time.Now().Add(-time.Second))
	must(t, writer.Write(t.Context(), wait.Deletion("a")))
	want(0, 1, 0)
	r.kafka.DeleteTopic(r.queue.Names.Timers)
	r.kafka.CreateTopic(r.queue.Names.Timers, 2, "cleanup.policy=compact")
	want(0, 0, 0)
}
