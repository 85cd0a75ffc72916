package worker_test

import (
	"testing"

	"github.com/shareq-go/shareq/internal/kafkatest"
)

func TestTheBacklogIsLeftOutWhileTheShareCoordinatorFails(t *testing.T) {
	t.Parallel()
	r := newRigOn(t, kafkatest.StartFake(t), 1)
	r.add("quick", 50)
	w := r.start(stepMux(new(journal).succeed))
	w.awaitSeries(series{"shareq_stats_backlog": 0})

	restore := r.FailShareCoordinator(r.cfg.Queue)
	kafkatest.Eventually(t, "the backlog is left out", func() bool {
		backlog, shown := w.scrape()["shareq_stats_backlog"]
		if backlog != 0 {
			t.Fatalf("the backlog shows as %v", backlog)
		}
		return !shown
	})
	mustContain(t, w.log.String(), "share coordinator")
	restore()
	w.awaitSeries(series{"shareq_stats_backlog": 0})
}
