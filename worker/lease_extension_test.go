package worker_test

import (
	"context"
	"net"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
)

// window is the broker's default for how far a partition may get past an unsettled record.
const window = 2000

// slowConn is a connection with little bandwidth for what it sends.
type slowConn struct {
	net.Conn
	bytesPerSecond int
}

func (c slowConn) Write(data []byte) (int, error) {
	time.Sleep(time.Duration(len(data)) * time.Second / time.Duration(c.bytesPerSecond))
	return c.Conn.Write(data)
}

func TestLongJobsKeepTheirLeasesBesideLargeFailingOnes(t *testing.T) {
	t.Parallel()
	const failing, size, leaseSeconds = 100, 200_000, 6
	r := newRig(t, 1)
	r.cfg.Lease = leaseSeconds * time.Second
	r.cfg.KafkaOptions = []kgo.Opt{kgo.Dialer(func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return slowConn{conn, failing * size / (2 * leaseSeconds)}, nil // the timers take two leases to write
	})}
	long := r.add("slow", 2)
	r.add("quick", window) // which makes the long jobs take leases
	var runs journal
	gate := make(chan struct{})
	w := r.start(blobMux(func(ctx context.Context, job stepJob) error {
		runs.note(job)
		switch job.Args.Do {
		case "slow":
			return block(ctx, gate)
		case "fail":
			return shareq.RetryAfter(nil, time.Hour)
		}
		return nil
	}))
	w.awaitMetric(len(long), "shareq_timers_leases")

	r.addBlobs(step{Do: "fail"}, randomPayloads(failing, size))
	w.awaitMetric(failing, "shareq_timers_waiting")
	if interrupted := w.metric("shareq_jobs_total", "step", "interrupted"); interrupted > 0 {
		t.Errorf("%d runs were cancelled", interrupted)
	}
	close(gate)
	w.stop()
	runs.want(t, long, 1)
}
