package upgrade

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/shareq-go/shareq/internal/kafkatest"
)

const args = `{"account":9007199254740993,"name":"Zoë"}`

// serviceRuns is what the program service has printed.
type serviceRuns struct {
	ticks []string // the ids of the periodic job
	jobs  []string
}

func (r *serviceRuns) add(runs ...string) {
	for _, run := range runs {
		if id, _, _ := strings.Cut(run, " "); strings.HasPrefix(id, "sweep@") {
			r.ticks = append(r.ticks, id)
		} else {
			r.jobs = append(r.jobs, run)
		}
	}
}

// storeJobs has a release leave jobs in the queue, the retry topic, the timers and the dead
// letters, a schedule's last tick, and a replay and a purge in the ledger. It returns that tick's job.
func (s shell) storeJobs(release version) (lastTick string) {
	enqueue := func(id string, flags ...string) {
		s.run(release.command, append([]string{
			"enqueue", s.queue, "work", args, "--id", id, "--key", "k", "--header", "tenant=7", "--deadline", "2100-01-01",
		}, flags...)...)
	}
	for id, do := range map[string]string{
		"dead": "refuse", "replayed": "refuse", "purged": "refuse", "backing-off": "fail", "cut-off": "hang", "done": "succeed",
	} {
		enqueue(id, "--header", "do="+do)
	}
	enqueue("delayed", "--delay", "1h")
	worker := s.start(release.service, "failing")
	s.await(release, "stats", `{"dead_letters":3, "waiting_timers":2}`)
	var runs serviceRuns
	for len(runs.ticks) == 0 {
		runs.add(worker.next("a tick"))
	}
	runs.add(worker.stop()...)
	s.run(release.command, "dlq", "replay", "--id", "replayed")
	s.run(release.command, "dlq", "purge", "--id", "purged", "--yes")
	enqueue("queued")
	return slices.Max(runs.ticks)
}

func TestJobsOfTheFirstReleaseOpenWhole(t *testing.T) { checkJobsOpenWhole(t, first) }
func TestJobsOfTheLastReleaseOpenWhole(t *testing.T)  { checkJobsOpenWhole(t, released) }

func checkJobsOpenWhole(t *testing.T, release version) {
	s := newShell(t).withQueue(release)
	lastTick := s.storeJobs(release)
	s.checkSameJSON(release, "stats", "dlq list --state all", "dlq show dead", "timers list",
		"dlq replay --dry-run", "dlq purge --dry-run", "timers cancel --dry-run", "timers run-now --dry-run")

	worker := s.start(current.service, "healed")
	s.run(current.command, "dlq", "replay", "--yes")
	s.run(current.command, "timers", "run-now", "--yes")
	const job, dated, undated = " key=k args=" + args + " tenant=7", " deadline=2100", " deadline=1" // a replay drops the deadline
	want := []string{
		"backing-off attempt=2" + job + dated, "cut-off attempt=1" + job + dated, "dead attempt=1" + job + undated,
		"delayed attempt=1" + job + dated, "queued attempt=1" + job + dated, "replayed attempt=1" + job + undated,
	}
	var runs serviceRuns
	for len(runs.ticks) < 2 || len(runs.jobs) < len(want) && len(runs.ticks) < int(kafkatest.Patience.Seconds()) {
		runs.add(worker.next("a run"))
	}
	s.await(current, "stats", `{"backlog":0, "waiting_timers":0, "dead_letters":0}`)
	runs.add(worker.stop()...)
	slices.Sort(runs.jobs)
	if diff := cmp.Diff(want, runs.jobs); diff != "" {
		t.Errorf("the runs (-want +got):\n%s", diff)
	}
	if firstTick := slices.Min(runs.ticks); firstTick <= lastTick {
		t.Errorf("%s ran after the release had run %s", firstTick, lastTick)
	}
}

func TestCheckpointsOfTheLastReleaseOpenWhole(t *testing.T) {
	const save, cursor = `save={"row":9007199254740993}`, ` args=table cursor={"row":9007199254740993}`
	s := newShell(t).withQueue(released)
	s.enqueue(released, "plain", "backing-off", "table", "-H", save, "-H", "do=fail")
	s.enqueue(released, "plain", "dead", "table", "-H", save, "-H", "do=refuse")
	s.enqueue(released, "plain", "cut-off", "table", "-H", save, "-H", "do=hang")
	old := s.start(released.features, "failing")
	old.expectRuns("backing-off attempt=1 args=table", "dead attempt=1 args=table", "cut-off attempt=1 args=table")
	s.await(released, "stats", `{"waiting_timers":1, "dead_letters":1}`)
	old.expectNoMoreRuns()
	s.checkSameJSON(released, "stats", "timers list", "dlq show dead")

	worker := s.start(current.features, "healed")
	s.run(current.command, "timers", "run-now", "--id", "backing-off")
	s.run(current.command, "dlq", "replay", "--id", "dead")
	worker.expectRuns("backing-off attempt=2"+cursor, "dead attempt=1"+cursor, "cut-off attempt=1"+cursor)
	s.awaitIdle()
	worker.expectNoMoreRuns()
}

func TestLeasesOfTheLastReleaseOpenWhole(t *testing.T) {
	s := newShell(t).withQueue(released).with("SHAREQ_LEASE=10s")
	s.enqueue(released, "plain", "crashed", "table", "-H", "save=41", "-H", "do=hang")
	old := s.start(released.features, "failing")
	old.expectRuns("crashed attempt=1 args=table")
	s.await(released, "stats", `{"leases":1, "backlog":0}`)
	old.kill()
	s.await(current, "timers list", `{"id":"crashed", "kind":"plain", "args":"table"}`)

	worker := s.start(current.features, "healed")
	worker.expectRuns("crashed attempt=1 args=table cursor=41")
	s.awaitIdle()
	worker.expectNoMoreRuns()
}
