package main

import (
	"context"
	"strings"
	"testing"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkatest"
)

func TestAnUnknownBacklogIsPrintedAsNoNumber(t *testing.T) {
	t.Parallel()
	s := siteOn(t, kafkatest.StartFake(t))
	work(t, s.workerConfig(), func(context.Context, shareq.Job[[]byte]) error { return nil })
	s.run("enqueue", s.queue, "raw")
	s.awaitStats(stats{Workers: 1})
	table, lines := s.start("stats", "--watch", "--interval", "100ms"), s.start("stats", "--watch", "--interval", "100ms", "--json")
	table.await("WORKERS")
	lines.await(`"backlog":0`)

	s.kafka.FailShareCoordinator(s.queue)
	if rest := strings.Fields(table.await("unknown")); len(rest) < 2 || rest[0] != "0" || rest[1] != "unknown" {
		t.Errorf("after the backlog, the line has %q", rest)
	}
	lines.await(`"backlog":null,"retry_backlog":0,"oldest_age_seconds":null`)
}
