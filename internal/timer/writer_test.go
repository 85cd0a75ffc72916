package timer

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/internal/wire"
)

func TestOversizedRecordFailsAlone(t *testing.T) {
	t.Parallel()
	r := newRig(t, kafkatest.Start(t), 1, "max.message.bytes=100000")
	var oversized errgroup.Group
	for _, size := range []int{wire.MaxRecordBytes + 1, 200_000, 300_000} { // for the writer, and for this topic
		oversized.Go(func() error {
			if err := r.writer.Set(t.Context(), random(size, time.Now())); !errors.Is(err, kerr.MessageTooLarge) {
				return errors.Join(errors.New("not refused as too large"), err)
			}
			return nil
		})
	}
	r.setEach(3000, func(int) Timer { return kibibyte(time.Now().Add(time.Hour)) })
	must(t, oversized.Wait())
	if got := r.count(); got != (Counts{Waiting: 3000}) {
		t.Errorf("the topic has %+v", got)
	}
}

func TestBatchesAreSharedButSmall(t *testing.T) {
	t.Parallel()
	r := newRig(t, kafkatest.Start(t), 1)
	const n = 3000
	r.setEach(n, func(int) Timer { return kibibyte(time.Now()) })
	batches := 0
	for at := (wire.Position{Topic: r.topic}); at.Offset < n; batches++ {
		records, next, err := kafkalog.Fetch(t.Context(), r.Client, at, 1)
		must(t, err)
		if at.Offset = next; len(records) > laneBytes/1024 {
			t.Fatalf("a batch has %d records", len(records))
		}
	}
	if batches > n/2 {
		t.Errorf("%d records took %d batches", n, batches)
	}
}

func TestAbandonedSetFailsNoOtherAndStaysBeforeItsDelete(t *testing.T) {
	inFakeTime(t, 1, func(t *testing.T, r *rig) {
		start := time.Now()
		time.AfterFunc(time.Minute, r.failWrites(r.topic, kerr.NotEnoughReplicas).Remove)
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
		defer cancel()
		if err := r.writer.Set(ctx, named("abandoned", start)); !errors.Is(err, context.DeadlineExceeded) || time.Since(start) != 2*time.Second {
			t.Errorf("got %v after %v", err, time.Since(start))
		}
		var others errgroup.Group
		others.Go(func() error { return r.writer.Set(t.Context(), named("other", start.Add(time.Hour))) })
		others.Go(func() error { return r.writer.Delete(t.Context(), "abandoned") })
		must(t, others.Wait())
		if got := r.count(); got != (Counts{Waiting: 1}) {
			t.Errorf("the topic has %+v", got)
		}
	})
}

func TestWriterErrors(t *testing.T) {
	inFakeTime(t, 1, func(t *testing.T, r *rig) {
		if err := r.writer.Set(t.Context(), named("", time.Now())); !errors.Is(err, errNoKey) {
			t.Errorf("without a key: %v", err)
		}
		lost, err := NewWriter(r.kafka, "missing")
		must(t, err)
		defer lost.Close()
		if err := lost.Delete(t.Context(), "a"); !errors.Is(err, kerr.UnknownTopicOrPartition) {
			t.Errorf("without a topic: %v", err)
		}
		r.failWrites(r.topic, kerr.NotEnoughReplicas)
		time.AfterFunc(time.Second, r.writer.Close)
		if err := r.writer.Set(t.Context(), named("a", time.Now())); !errors.Is(err, kgo.ErrClientClosed) {
			t.Errorf("closed meanwhile: %v", err)
		}
	})
}
