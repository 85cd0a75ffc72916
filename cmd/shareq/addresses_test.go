package main

import (
	"context"
	"net/http"
	"strings"
	"testing"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/kafkatest"
)

// A client takes its addresses in turn, so whether a request meets the bad one depends on how many
// came before it. That is why these tests make many kinds of request, and not a few many times.
func withEachBadAddress(t *testing.T, test func(s site, brokers []string)) {
	t.Parallel()
	for name, bad := range map[string]func(testing.TB) string{"refuses": kafkatest.Refusing, "hangs up": kafkatest.HangingUp} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			test(s, []string{bad(t), s.kafka.Brokers[0]})
		})
	}
}

func TestEveryCommandPassesOverABadAddress(t *testing.T) {
	kafkatest.Heavy(t)
	withEachBadAddress(t, func(s site, brokers []string) {
		s.kafka.Produce(s.letterRecord(0, "raw", "no luck", nil))
		s.shell = s.with("SHAREQ_BROKERS=" + strings.Join(brokers, ","))
		s.run("enqueue", s.queue, "raw", "--id", "first")
		for _, command := range []string{
			"setup", "stats", "doctor", "jobs", "job show first", "workers", "gates", "batch list", "schedules", "pause", "resume",
			"dlq list", "dlq replay", "dlq purge --state all --yes", "timers list", "timers cancel --yes", "job cancel first",
		} {
			s.t.Run(command, func(t *testing.T) { shell{t: t, env: s.env}.run(strings.Fields(command)...) })
		}
		url := s.start("web", "--listen", "127.0.0.1:0").await("Serving ")
		if status, page := visit(s.t, http.MethodGet, url+"workers?queue="+s.queue); status != http.StatusOK {
			s.t.Errorf("the workers' page is:\n%s", page)
		}
	})
}

func TestASilentAddressHidesNoOtherFromTheCheckOfTheCluster(t *testing.T) {
	s := newSite(t)
	brokers := kafkatest.Silent(t) + "," + s.kafka.Brokers[0]
	s.run("setup", "--brokers", brokers)
	s.run("enqueue", s.queue, "raw", "--brokers", brokers)
}

func TestTheCauseIsNamedWhenEveryAddressFails(t *testing.T) {
	t.Parallel()
	shell{t: t}.expect(1, "connection refused", "stats", "mail", "--brokers", kafkatest.Refusing(t)+","+kafkatest.Refusing(t))
}

func TestWorkersAndInspectorsPassOverABadAddress(t *testing.T) {
	withEachBadAddress(t, func(s site, brokers []string) {
		ran := make(chan string, 1)
		cfg := s.workerConfig()
		cfg.Brokers = brokers
		work(s.t, cfg, func(_ context.Context, job shareq.Job[[]byte]) error {
			ran <- job.ID
			return nil
		})
		in, err := inspect.New(inspect.Config{Brokers: brokers, Queue: s.queue})
		must(s.t, err)
		defer in.Close()
		_, err = in.Workers(s.t.Context())
		must(s.t, err)
		_, err = in.Stats(s.t.Context())
		must(s.t, err)
		s.run("enqueue", s.queue, "raw", "--delay", "1s")
		kafkatest.Receive(s.t, "the job", ran)
	})
}
