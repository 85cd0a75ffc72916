package worker_test

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/kafkatest"
)

func TestAFullWorkerStillCountsAsAWorker(t *testing.T) {
	t.Parallel()
	// A worker that has been full for five seconds may give up its partitions.
	const fullFor = 8 * time.Second
	for name, assignedOnly := range map[string]bool{"any partition": false, "assigned partitions only": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := childrenWithLongSession(t, 1) // so that only the worker can end its membership
			r := c.rig
			r.cfg.Concurrency, r.cfg.Lease = 2, time.Minute
			r.add("hang", 2*r.cfg.Concurrency)
			c.env = []string{"SHAREQ_ASSIGNED_PARTITIONS_ONLY=" + strconv.FormatBool(assignedOnly)}
			c.spawn()
			c.awaitIDs("start", r.cfg.Concurrency)
			time.Sleep(fullFor)

			in, err := inspect.New(inspect.Config{Brokers: r.Brokers, KafkaOptions: r.Options, Queue: r.cfg.Queue})
			kafkatest.Must(t, err)
			defer in.Close()
			stats, err := in.Stats(t.Context())
			kafkatest.Must(t, err)
			if stats.Workers != 1 || stats.Backlog == 0 {
				t.Errorf("%d workers and a backlog of %d, want one worker and some jobs", stats.Workers, stats.Backlog)
			}
			findings, err := in.Diagnose(t.Context())
			kafkatest.Must(t, err)
			for _, f := range findings {
				if strings.Contains(f.Remedy, "start a worker") {
					t.Errorf("%s: %s; %s", f.Subject, f.Detail, f.Remedy)
				}
			}
		})
	}
}
