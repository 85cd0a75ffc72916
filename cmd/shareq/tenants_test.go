package main

import (
	"context"
	"strings"
	"testing"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/worker"
)

func TestTenantsLimitsAndSchedulesAreListedAndChanged(t *testing.T) {
	s := newSite(t)
	cfg := s.workerConfig()
	queue := cfg.Queue
	s.expect(1, "no worker has started with a", "limits", "set", queue, "api", "acme", "5")
	for range 2 {
		s.run("enqueue", queue, "raw", `"acme"`, "--tenant", "\x1b[2Jacme", "--priority", " 2")
	}
	s.expect(2, "from -100 to 100", "enqueue", queue, "raw", "--priority", "high")

	mux, byPayload := shareq.NewMux(), func(payload []byte) string { return strings.Trim(string(payload), `"`) }
	shareq.NewTask[[]byte]("raw", shareq.WithConcurrency("api", byPayload, 1)).Handle(mux, func(ctx context.Context, _ shareq.Job[[]byte]) error {
		<-ctx.Done()
		return ctx.Err()
	})
	cfg.Queue, cfg.Queues, cfg.ShutdownTimeout = "", []worker.Queue{{Name: queue, Fair: true}}, 1
	workMux(t, cfg, mux)
	type tenant struct {
		Tenant          string
		Holding, Weight int
	}
	awaitTenant := func(want tenant) {
		t.Helper()
		kafkatest.Eventually(t, "the tenant is listed", func() bool {
			tenants := decodeLines[tenant](t, s.run("tenants", "--json"))
			return len(tenants) == 1 && tenants[0] == want
		})
	}
	awaitTenant(tenant{Tenant: "\x1b[2Jacme", Holding: 1, Weight: 1})
	s.expect(0, "is now 50,000", "limits", "set", queue, "api", "acme", "50,000")
	s.expect(0, "now has the weight 3", "tenants", "set-weight", queue, "\x1b[2Jacme", "3")
	awaitTenant(tenant{Tenant: "\x1b[2Jacme", Holding: 2, Weight: 3})
	if out := s.run("tenants"); strings.Contains(out, "\x1b") {
		t.Errorf("a tenant's name has reached the terminal as it is: %q", out)
	}
	s.expect(0, "50000 (set)", "gates")
	s.expect(0, "50000", "limits")
	s.expect(1, `use one of ["api"]`, "limits", "set", queue, "apj", "acme", "5")
	s.expect(2, "the order is QUEUE RULE KEY NUMBER", "limits", "set", queue, "api", "5")
	s.expect(2, "not a whole number", "tenants", "set-weight", queue, "acme", "1.5")
	s.expect(0, "no limit was set", "limits", "clear", queue, "api", "akme")
	s.run("limits", "clear", "--queue", queue, "api", "acme")
	s.expect(0, "No limit is set", "limits")

	s.expect(0, "Its next tick is at", "schedules", "put", queue, "report", "0 9 1 1 *", "report.send", `{"team":"sales"}`, "--zone", "Europe/Berlin", "--tenant", "acme")
	s.expect(0, "0 9 1 1 * Europe/Berlin", "schedules")
	s.expect(0, `"tenant":"acme"`, "schedules", "--json")
	s.expect(0, "report@run-", "schedules", "run-now", "report")
	s.expect(2, "too many arguments", "schedules", "put", queue, "report", "0", "9", "*", "*", "*", "report.send")
	s.expect(1, "cron expression", "schedules", "put", queue, "report", "at nine", "report.send")
	s.expect(0, "Deleted", "schedules", "delete", queue, "report")
	s.expect(1, "no such schedule", "schedules", "delete", queue, "report")
}
