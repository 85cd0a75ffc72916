package owner

import (
	"context"
	"errors"
	"runtime"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/internal/partlog"
	"github.com/shareq-go/shareq/internal/wait"
	"github.com/shareq-go/shareq/internal/wire"
)

func TestOversizedRecordFailsAlone(t *testing.T) {
	t.Parallel()
	r := newRig(t, kafkatest.Start(t), 1, "max.message.bytes=100000")
	var oversized errgroup.Group
	for _, size := range []int{wire.MaxRecordBytes + 1, 200_000, 300_000} { // for the writer, and for this topic
		oversized.Go(func() error {
			if err := r.writer.write(t.Context(), random(size, time.Now())); !errors.Is(err, kerr.MessageTooLarge) {
				return errors.Join(errors.New("not refused as too large"), err)
			}
			return nil
		})
	}
	r.setEach(3000, func(int) wait.Timer { return kibibyte(time.Now().Add(time.Hour)) })
	must(t, oversized.Wait())
	if got := r.count(); got != (wait.Counts{Waiting: 3000}) {
		t.Errorf("the topic has %+v", got)
	}
}

func TestBatchesAreSharedButSmall(t *testing.T) {
	t.Parallel()
	r := newRig(t, kafkatest.Start(t), 1)
	const n = 3000
	r.setEach(n, func(int) wait.Timer { return kibibyte(time.Now()) })
	batches := 0
	for at := (wire.Position{Topic: r.topic}); at.Offset < n; batches++ {
		records, err := kafkalog.BatchAt(t.Context(), r.Client, at)
		must(t, err)
		at.Offset += int64(len(records))
		if len(records) > partlog.BatchBytes/1024 {
			t.Fatalf("a batch has %d records", len(records))
		}
	}
	if batches > n/2 {
		t.Errorf("%d records took %d batches", n, batches)
	}
}

func TestAWriteGoesAtOnceUnlessAnEarlierOneAwaitsItsAnswer(t *testing.T) {
	inFakeTime(t, 1, func(t *testing.T, r *rig) {
		must(t, r.writer.write(t.Context(), named("connects", time.Now())))
		start := time.Now()
		r.setEach(1, func(int) wait.Timer { return named("alone", start) })
		r.setEach(500, func(int) wait.Timer { return kibibyte(start) })
		if took := time.Since(start); took > 0 {
			t.Errorf("the writes lingered for %v, though the broker answers at once", took)
		}
	})
}

func TestAbandonedSetFailsNoOtherAndStaysBeforeItsDelete(t *testing.T) {
	inFakeTime(t, 1, func(t *testing.T, r *rig) {
		start := time.Now()
		time.AfterFunc(time.Minute, r.failWrites(r.topic, kerr.NotEnoughReplicas).Remove)
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
		defer cancel()
		if err := r.writer.write(ctx, named("abandoned", start)); !errors.Is(err, context.DeadlineExceeded) || time.Since(start) != 2*time.Second {
			t.Errorf("got %v after %v", err, time.Since(start))
		}
		var others errgroup.Group
		others.Go(func() error { return r.writer.write(t.Context(), named("other", start.Add(time.Hour))) })
		others.Go(func() error { return r.writer.write(t.Context(), wait.Deletion("abandoned")) })
		must(t, others.Wait())
		if got := r.count(); got != (wait.Counts{Waiting: 1}) {
			t.Errorf("the topic has %+v", got)
		}
	})
}

func TestWriterErrors(t *testing.T) {
	inFakeTime(t, 1, func(t *testing.T, r *rig) {
		lost, err := newWriter(r.kafka, "missing")
		must(t, err)
		defer lost.Close()
		if err := lost.write(t.Context(), wait.Deletion("a")); !errors.Is(err, kerr.UnknownTopicOrPartition) {
			t.Errorf("without a topic: %v", err)
		}
		if err := r.writer.write(t.Context(), wait.Timer{Lease: true, Record: new(kgo.Record)}); err == nil {
			t.Error("a lease was written without a key")
		}
		r.failWrites(r.topic, kerr.NotEnoughReplicas)
		time.AfterFunc(time.Second, r.writer.Close)
		if err := r.writer.write(t.Context(), named("a", time.Now())); !errors.Is(err, kgo.ErrClientClosed) {
			t.Errorf("closed meanwhile: %v", err)
		}
	})
}

func TestAsyncWritesOfOneKeyStayInOrder(t *testing.T) {
	t.Parallel()
	r := newRig(t, kafkatest.Start(t), 2)
	const n = 300
	results := make(chan error, n+1)
	for i := range n {
		timer := random(1+i%3*40_000, time.Unix(int64(i), 0)) // some travel alone
		timer.Key = "key"
		r.writer.start(t.Context(), timer, func(err error) {
			results <- err
			if i == n-1 {
				r.writer.start(t.Context(), wait.Deletion("key"), func(err error) { results <- err })
			}
		})
	}
	for range n + 1 {
		must(t, kafkatest.Receive(t, "a write's result", results))
	}
	records := r.Records(r.topic)
	for i, raw := range records[:n] {
		if timer, err := wait.DecodeTimer(raw); err != nil || timer.Due.Unix() != int64(i) {
			t.Fatalf("record %d is the timer for %d, %v", i, timer.Due.Unix(), err)
		}
	}
	if len(records) != n+1 || records[n].Value != nil {
		t.Errorf("%d records, want %d timers and then a tombstone", len(records), n)
	}
}

func TestWaitingWritesCostNoGoroutineAndAreDroppedWithTheirContext(t *testing.T) {
	inFakeTime(t, 16, func(t *testing.T, r *rig) {
		const n, size = 1000, 500_000
		outage := r.failWrites(r.topic, kerr.NotEnoughReplicas)
		ctx, cancel := context.WithCancel(t.Context())
		results := make(chan error, 2*n)
		timer := random(size, time.Now())
		before := runtime.NumGoroutine()
		for range n {
			timer.Key = wait.NewKey()
			r.writer.start(ctx, timer, func(err error) { results <- err })
		}
		time.Sleep(time.Second)
		if more := runtime.NumGoroutine() - before; more > n/4 {
			t.Errorf("%d waiting writes took %d goroutines", n, more)
		}
		cancel()
		for range n {
			if err := <-results; !errors.Is(err, context.Canceled) {
				t.Fatalf("got %v", err)
			}
		}
		outage.Remove()
		time.Sleep(time.Minute)
		if sent := r.count().Due; sent == 0 || sent*size > 4<<20 || len(results) > 0 {
			t.Errorf("%d timers were in flight, and %d results came twice", sent, len(results))
		}
	})
}

func TestLargeWritesToASilentPartitionHoldUpNoSmallOneElsewhere(t *testing.T) {
	inFakeTime(t, 3, func(t *testing.T, r *rig) {
		defer r.failWrites(r.topic, kerr.NotEnoughReplicas, 0, 1).Remove()
		for partition := range int32(2) {
			large := random(5<<20, time.Now())
			large.Key = keyIn(partition, 3)
			r.writer.start(t.Context(), large, func(error) {})
		}
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		must(t, r.writer.write(ctx, named(keyIn(2, 3), time.Now())))
	})
}

func TestRefusedWriteIsNotAnsweredOnTheCallersGoroutine(t *testing.T) {
	inFakeTime(t, 1, func(t *testing.T, r *rig) {
		results := make(chan error) // unbuffered, so a call on this goroutine is a deadlock
		r.writer.start(t.Context(), wait.Deletion(""), func(err error) { results <- err })
		if err := <-results; err == nil {
			t.Errorf("without a key: %v", err)
		}
		r.writer.Close()
		r.writer.start(t.Context(), wait.Deletion("a"), func(err error) { results <- err })
		if err := <-results; !errors.Is(err, kgo.ErrClientClosed) {
			t.Errorf("after Close: %v", err)
		}
	})
}
