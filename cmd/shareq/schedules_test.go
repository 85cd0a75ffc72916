package main

import (
	"context"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/worker"
)

type schedule struct {
	Name, Kind, State string
	Last              time.Time `json:"last_tick"`
	Next              time.Time `json:"next_tick"`
	Args              json.RawMessage
}

func (s shell) schedules() []schedule {
	s.t.Helper()
	return decodeLines[schedule](s.t, s.run("schedules", "--json"))
}

func TestSchedulesAreListedAndRunNow(t *testing.T) {
	s := newSite(t)
	s.expect(0, "No schedule is stored, and no worker has run one.", "schedules", s.queue)
	const args = `{"account":9007199254740993}`
	longest := strings.Repeat("y", 234)
	reports := make(chan shareq.Job[[]byte], 9)
	mux := shareq.NewMux()
	rawTask.Handle(mux, func(_ context.Context, job shareq.Job[[]byte]) error {
		if len(job.Args) > 0 {
			reports <- job
		}
		return nil
	})
	must(t, rawTask.Schedule(mux, "sweep", shareq.Every(2*time.Second), nil))
	must(t, rawTask.Schedule(mux, longest, shareq.Cron("0 0 29 2 *", nil), []byte(args)))
	w, err := worker.New(s.workerConfig(), mux)
	must(t, err)
	done := make(chan error, 1)
	go func() { done <- w.Run(t.Context()) }()
	t.Cleanup(func() { must(t, <-done) })

	var listed []schedule
	kafkatest.Eventually(t, "a tick has fired", func() bool {
		listed = s.schedules()
		return len(listed) == 2 && !listed[0].Last.IsZero() && listed[1].Kind != ""
	})
	sweep, report := listed[0], listed[1]
	if sweep.Name != "sweep" || sweep.State != "on_time" || sweep.Next.Sub(sweep.Last) != 2*time.Second {
		t.Errorf("the sweep is %+v", sweep)
	}
	if report.Kind != "raw" || string(report.Args) != args || !report.Last.IsZero() || !report.Next.Equal(shareq.Cron("0 0 29 2 *", nil).Next(time.Now())) {
		t.Errorf("the report is %+v", report)
	}
	s.expect(0, "-02-29T00:00:00Z (in ", "schedules", "list")

	id := strings.TrimSpace(s.run("schedules", "run-now", s.queue, " "+longest))
	if job := kafkatest.Receive(t, "the report", reports); job.ID != id || job.Attempt != 1 || string(job.Args) != args {
		t.Errorf("attempt %d of job %s ran with %s; the command printed %s", job.Attempt, job.ID, job.Args, id)
	}
	if after := s.schedules()[1]; !after.Last.IsZero() || !after.Next.Equal(report.Next) {
		t.Errorf("afterwards the report is %+v", after)
	}
	s.expect(1, `there is no such schedule as "swep"`, "schedules", "run-now", "swep")
	s.expect(2, "no schedule is named", "schedules", "run-now")
	s.expect(1, "timers are disabled", "schedules", "--disable-timers")
}
