package waitlog

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/wait"
)

// Timers yields the live timers, in the order of the log, and leaves out those it cannot read.
// It reads each partition twice and keeps only an index of one. An error ends the sequence.
func Timers(ctx context.Context, client *kgo.Client, topic string) iter.Seq2[wait.StoredTimer, error] {
	return func(yield func(wait.StoredTimer, error) bool) {
		err := eachPartition(ctx, client, topic, wait.Config{Observes: true}, func(m *wait.Machine, span kafkalog.Span) error {
			// If compaction takes a record between the passes, its replacement lies past the span.
			for span.Start < span.End && m.Len() > 0 {
				for raw, err := range kafkalog.Read(ctx, client, topic, span) {
					if err != nil || m.Len() == 0 {
						return err
					}
					if !m.TakeTimer(raw) {
						continue
					}
					if t, ok := wait.TimerOf(raw); ok && !yield(t, nil) {
						return errStop
					}
				}
				end, err := kafkalog.End(ctx, client, topic, span.Partition)
				if err != nil {
					return err
				}
				span.Start, span.End = span.End, end
			}
			return nil
		})
		if err != nil {
			yield(wait.StoredTimer{}, err)
		}
	}
}

// Entries is [Timers] for the waiters and holders of gates.
func Entries(ctx context.Context, client *kgo.Client, topic string) iter.Seq2[wait.StoredEntry, error] {
	return func(yield func(wait.StoredEntry, error) bool) {
		cfg := wait.Config{Topic: wait.Gates, Observes: true}
		err := eachPartition(ctx, client, topic, cfg, func(m *wait.Machine, span kafkalog.Span) error {
			var refs []wait.Ref
			for w := range m.All(time.Now()) {
				refs = append(refs, w.Ref)
			}
			for raw, err := range kafkalog.Pick(ctx, client, topic, span.Partition, wait.Offsets(refs)) {
				if err != nil {
					return err
				}
				if e, ok := m.Entry(raw); ok && !yield(e, nil) {
					return errStop
				}
			}
			return nil
		})
		if err != nil {
			yield(wait.StoredEntry{}, err)
		}
	}
}

// UntilNextSend returns how long an owner would send no job, if nothing were written. It is 0 while a job has a lease.
func UntilNextSend(ctx context.Context, client *kgo.Client, topic string, cfg wait.Config) (time.Duration, error) {
	now := time.Now()
	next := now.AddDate(100, 0, 0).UnixMicro()
	err := eachPartition(ctx, client, topic, cfg, func(m *wait.Machine, _ kafkalog.Span) error {
		switch counts := m.Counts(now); {
		case cfg.Topic == wait.Gates && counts.Waiting+counts.Suspended+counts.Due+counts.Leases == 0: // it has only records to delete
		case counts.Leases > 0 || len(m.Decide(now, anyRoom{})) > 0 || m.AwaitsSignals():
			next = 0
		default:
			next = min(next, m.Next(true))
		}
		return nil
	})
	return max(time.UnixMicro(next).Sub(now), 0), err
}

type anyRoom struct{}

func (anyRoom) Take() bool { return true }

var errStop = errors.New("the caller has had enough")

// eachPartition shows visit one partition at a time, read into a new machine, until visit returns errStop.
func eachPartition(
	ctx context.Context, client *kgo.Client, topic string, cfg wait.Config, visit func(*wait.Machine, kafkalog.Span) error,
) error {
	spans, err := kafkalog.Spans(ctx, client, topic)
	if err != nil {
		return err
	}
	for _, span := range spans {
		cfg.Partition = span.Partition
		m := wait.New(cfg)
		for raw, err := range kafkalog.Read(ctx, client, topic, span) {
			if err != nil {
				return err
			}
			m.Apply(raw)
		}
		if err := visit(m, span); errors.Is(err, errStop) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return nil
}
