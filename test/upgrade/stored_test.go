package upgrade

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/shareq-go/shareq/internal/kafkatest"
)

const args = `{"account":9007199254740993,"name":"Zoë"}`

// object is a line of the command's JSON.
type object map[string]json.RawMessage

func (s shell) objects(program string, args ...string) (objects []object) {
	s.t.Helper()
	for line := range strings.Lines(s.run(program, append(args, "--json")...)) {
		var o object
		kafkatest.Must(s.t, json.Unmarshal([]byte(line), &o))
		objects = append(objects, o)
	}
	slices.SortStableFunc(objects, func(a, b object) int { return strings.Compare(string(a["id"]), string(b["id"])) })
	return objects
}

func (s shell) awaitStats(program string, want map[string]string) {
	s.t.Helper()
	kafkatest.Eventually(s.t, "the stats are as expected", func() bool {
		stats := s.objects(program, "stats")[0]
		return !slices.ContainsFunc(slices.Collect(maps.Keys(want)), func(field string) bool { return string(stats[field]) != want[field] })
	})
}

// storeEverything has the release leave jobs in the queue, the retry topic, the timers and the dead
// letters, a schedule's last tick, and a replay and a purge in the ledger. It returns that tick's job.
func (s shell) storeEverything(queue string) (lastTick string) {
	enqueue := func(id string, flags ...string) {
		s.run(released.command, append([]string{"enqueue", queue, "work", args, "--id", id, "--key", "k", "--header", "tenant=7", "--deadline", "2100-01-01"}, flags...)...)
	}
	for id, do := range map[string]string{"dead": "refuse", "replayed": "refuse", "purged": "refuse", "backing-off": "fail", "cut-off": "hang", "done": "succeed"} {
		enqueue(id, "--header", "do="+do)
	}
	enqueue("delayed", "--delay", "1h")
	runs, stop := s.start(released.service, "failing", freeAddress(s.t))
	s.awaitStats(released.command, map[string]string{"dead_letters": "3", "waiting_timers": "2"})
	note := func(run string) {
		if id, _, _ := strings.Cut(run, " "); strings.HasPrefix(id, "sweep@") {
			lastTick = max(lastTick, id)
		}
	}
	for lastTick == "" {
		note(kafkatest.Receive(s.t, "a tick", runs))
	}
	stop()
	for run := range runs {
		note(run)
	}
	s.run(released.command, "dlq", "replay", "--id", "replayed")
	s.run(released.command, "dlq", "purge", "--id", "purged", "--yes")
	enqueue("queued")
	return lastTick
}

func TestWhatTheReleaseStoredOpensWhole(t *testing.T) {
	s, queue := newShell(t).withQueue()
	lastTick := s.storeEverything(queue)
	s.checkSameJSON(queue)

	runs, stop := s.start(current.service, "healed", freeAddress(t))
	s.run(current.command, "dlq", "replay", "--yes")
	s.run(current.command, "timers", "run-now", "--yes")
	const job, dated, undated = " key=k args=" + args + " tenant=7", " deadline=2100", " deadline=1" // a replay drops the deadline
	want := []string{
		"backing-off attempt=2" + job + dated, "cut-off attempt=1" + job + dated, "dead attempt=1" + job + undated,
		"delayed attempt=1" + job + dated, "queued attempt=1" + job + dated, "replayed attempt=1" + job + undated,
	}
	var got, ticks []string
	note := func(run string) {
		if id, _, _ := strings.Cut(run, " "); strings.HasPrefix(id, "sweep@") {
			ticks = append(ticks, id)
		} else {
			got = append(got, run)
		}
	}
	for len(ticks) < 2 || len(got) < len(want) && len(ticks) < int(kafkatest.Patience.Seconds()) {
		note(kafkatest.Receive(t, "a run", runs))
	}
	s.awaitStats(current.command, map[string]string{"backlog": "0", "waiting_timers": "0", "dead_letters": "0"})
	stop()
	for run := range runs {
		note(run)
	}
	if slices.Sort(got); !slices.Equal(want, got) {
		t.Errorf("the runs (-want +got):\n%s", cmp.Diff(want, got))
	}
	if first := slices.Min(ticks); first <= lastTick {
		t.Errorf("%s ran after the release had run %s", first, lastTick)
	}
}

// checkSameJSON compares what the two commands say of one queue. The current one may add fields.
func (s shell) checkSameJSON(queue string) {
	changing := []string{"oldest_age_seconds", "workers", "time"}
	for _, command := range [][]string{
		{"stats"}, {"dlq", "list", "--state", "all"}, {"dlq", "show", "dead"}, {"timers", "list"},
		{"dlq", "replay", "--dry-run"}, {"dlq", "purge", "--dry-run"}, {"timers", "cancel", "--dry-run"}, {"timers", "run-now", "--dry-run"},
	} {
		before, now := s.objects(released.command, command...), s.objects(current.command, command...)
		if len(before) == 0 || len(now) != len(before) {
			s.t.Errorf("%q printed %d objects, and now %d", command, len(before), len(now))
			continue
		}
		for i := range before {
			for field, value := range before[i] {
				if now[i][field] == nil || string(now[i][field]) != string(value) && !slices.Contains(changing, field) {
					s.t.Errorf("%q gave %q as %s, and now as %s", command, field, value, now[i][field])
				}
			}
		}
	}
	// These have more to say now, so only the fields' names are compared.
	for _, command := range [][]string{{"doctor"}, {"setup", "--dry-run"}, {"setup", queue + "-other", "--dry-run"}} {
		fields := func(program string) (names []string) {
			for _, o := range s.objects(program, command...) {
				for field := range o {
					names = append(names, command[0]+": "+field)
				}
			}
			return names
		}
		checkKept(s.t, 3, fields(released.command), fields(current.command))
	}
}
