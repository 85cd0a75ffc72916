package main

import (
	"context"
	"errors"
	"path/filepath"
	"strings"
	"testing"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/worker"
)

func TestSealedJobsWithAndWithoutTheirKeys(t *testing.T) {
	s := newSite(t)
	folder := filepath.Join(t.TempDir(), "keys")
	keyed := s.with("SHAREQ_SEAL_DIR= " + folder)
	keyed.expect(2, "SHAREQ_SEAL_DIR", "stats")
	s.expect(2, "no folder is named", "keys", "create")
	keyed.expect(2, "name is empty", "keys", "create", " ")
	keyed.run("keys", "create", "acme")
	keyed.expect(1, "keys rotate", "keys", "create", "acme")
	keyed.expect(2, "shareq keys create", "enqueue", s.queue, "raw", "--tenant", "other")
	keyed.expect(2, "--seal-dir is empty", "enqueue", s.queue, "raw", "--seal-dir", "")
	keyed.run("enqueue", s.queue, "raw", `"secret"`, "--tenant", "acme", "--id", "dies")
	s.run("keys", "rotate", "acme", "--seal-dir", folder)
	keyed.run("enqueue", s.queue, "raw", `"secret"`, "--tenant", "acme", "--id", "waits", "--delay", "1h")
	keyed.run("schedules", "put", s.queue, "report", "0 0 1 1 *", "raw", `"secret"`, "--tenant", "acme")

	prefix := kafkatest.Setenv(t, map[string]string{"BROKERS": s.kafka.Brokers[0], "QUEUE": s.queue, "SEAL_DIR": folder})
	fromEnv, err := worker.ConfigFromEnv(worker.WithEnvPrefix(prefix))
	must(t, err)
	cfg := s.workerConfig()
	cfg.Seal = fromEnv.Seal
	work(t, cfg, func(_ context.Context, job shareq.Job[[]byte]) error {
		return shareq.Permanent(errors.New(string(job.Args)))
	})
	s.awaitStats(stats{Workers: 1, WaitingTimers: 1, DeadLetters: 1})

	for _, command := range []string{
		"dlq list", "dlq list --page --json", "dlq show dies", "job show dies", "job show dies --json",
		"timers list --json", "jobs --state all --json", "schedules --json",
	} {
		keyed.expect(0, "secret", strings.Fields(command)...)
		if shown := strings.ToLower(s.run(strings.Fields(command)...)); strings.Contains(shown, "secret") || !strings.Contains(shown, "sealed") {
			t.Errorf("without keys, %s prints:\n%s", command, shown)
		}
	}
	keyed.expect(0, `"secret"`, "dlq", "show", "dies", "--raw")
	s.expect(1, "SHAREQ_SEAL_DIR", "dlq", "show", "dies", "--raw")
	s.expect(0, "Replayed 1", "dlq", "replay")
	s.awaitStats(stats{Workers: 1, WaitingTimers: 1, DeadLetters: 1})

	keyed.typing("n\n").expect(1, "not confirmed", "keys", "erase", "acme")
	keyed.expect(1, "spelling", "keys", "erase", "Acme", "--yes")
	keyed.typing("y\n").run("keys", "erase", "acme")
	keyed.expect(0, "keys are erased", "dlq", "show", "dies")
	s.run("job", "cancel", "--tenant", "acme", "--yes")
	s.expect(0, "Purged 1", "dlq", "purge", "--yes")
	s.awaitStats(stats{Workers: 1})
}
