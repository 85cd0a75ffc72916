package inspect

import (
	"context"
	"crypto/rand"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/idle"
	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/produce"
	"github.com/shareq-go/shareq/internal/wire"
)

// A replay writes to two topics, and may die between them. So it first claims a
// batch in the ledger, and only the oldest open claim on a target may write. Once
// a claim has lapsed, the next replay looks in the target for what arrived.
const (
	claimLife  = 15 * time.Second
	claimWrite = 10 * time.Second // the part of it in which jobs may be written
	claimPoll  = 50 * time.Millisecond
	claimReach = time.Hour // how long after a claim, by any producer's clock, its jobs are looked for
)

// revival is a letter and the record that replays it.
type revival struct {
	partition int32
	offset    int64
	record    *kgo.Record
}

// replayOnce writes those of the batch that are still pending. It returns how many
// it wrote, and how many are too large for the target.
func (l *ledger) replayOnce(ctx context.Context, target string, batch []revival) (done, tooLarge int, err error) {
	claim, writeBy, err := l.claim(ctx, target, batch)
	if err != nil {
		return 0, 0, err
	}
	batch = slices.DeleteFunc(batch, func(r revival) bool {
		return l.replayed.has(r.partition, r.offset) || l.purged.has(r.partition, r.offset)
	})
	records := make([]*kgo.Record, len(batch))
	for i, r := range batch {
		records[i] = r.record
	}
	writeCtx, cancel := context.WithDeadline(context.WithoutCancel(ctx), writeBy)
	defer cancel()
	refused := map[*kgo.Record]bool{}
	for _, result := range produce.NewSender(l.in.client).Send(writeCtx, records...) {
		if produce.TooLarge(result.Err) {
			refused[result.Record] = true
		} else if result.Err != nil { // the claim stays open, since some may have arrived all the same
			return 0, 0, fmt.Errorf("write to topic %q: %w", target, result.Err)
		}
	}
	written := runs{}
	for _, r := range batch {
		if !refused[r.record] {
			written.add(r.partition, r.offset)
		}
	}
	return len(batch) - len(refused), len(refused), l.write(ctx, entry{Event: eventReplayed, Claim: claim, Offsets: written})
}

// claim returns once it holds the oldest open claim on the target.
func (l *ledger) claim(ctx context.Context, target string, batch []revival) (id string, writeBy time.Time, err error) {
	claim := entry{Event: eventClaimed, Offsets: runs{}, Target: target, TargetEnds: map[int32]int64{}}
	for _, r := range batch {
		claim.Offsets.add(r.partition, r.offset)
	}
	for {
		if err := l.settleClaims(ctx, target); err != nil {
			return "", writeBy, err
		}
		spans, err := kafkalog.Spans(ctx, l.in.client, target)
		if err != nil {
			return "", writeBy, err
		}
		for _, span := range spans {
			claim.TargetEnds[span.Partition] = span.End
		}
		claim.Claim, writeBy = rand.Text(), time.Now().Add(claimWrite)
		if err := l.write(ctx, claim); err != nil {
			return "", writeBy, err
		}
		if oldest, _ := l.oldestClaim(target); oldest.Claim == claim.Claim {
			return claim.Claim, writeBy, nil
		}
		if err := l.write(ctx, entry{Event: eventReplayed, Claim: claim.Claim}); err != nil {
			return "", writeBy, err
		}
	}
}

func (l *ledger) oldestClaim(target string) (entry, bool) {
	if i := slices.IndexFunc(l.claims, func(e entry) bool { return e.Target == target }); i >= 0 {
		return l.claims[i], true
	}
	return entry{}, false
}

// settleClaims waits until no claim on the target is open, and closes those that lapse.
func (l *ledger) settleClaims(ctx context.Context, target string) error {
	firstSeen := map[string]time.Time{} // bounds the wait for a claim from a clock that runs ahead
	for {
		claim, open := l.oldestClaim(target)
		if !open {
			return ctx.Err()
		}
		if firstSeen[claim.Claim].IsZero() {
			firstSeen[claim.Claim] = time.Now()
		}
		lapsed := max(time.Since(claim.writtenAt), time.Since(firstSeen[claim.Claim])) > claimLife
		if !idle.Sleep(ctx, claimPoll) {
			return ctx.Err()
		}
		if err := l.catchUp(ctx); err != nil {
			return err
		}
		if still, _ := l.oldestClaim(target); lapsed && still.Claim == claim.Claim {
			if err := l.closeLapsed(ctx, claim); err != nil {
				return err
			}
		}
	}
}

// closeLapsed records which of a claim's jobs are in its target.
func (l *ledger) closeLapsed(ctx context.Context, claim entry) error {
	spans, err := kafkalog.Spans(ctx, l.in.client, claim.Target)
	if err != nil {
		return err
	}
	claimed, arrived := map[string]wire.Position{}, runs{}
	for partition, offset := range claim.Offsets.within(func(int32) (int64, int64) { return 0, math.MaxInt64 }) {
		at := wire.Position{Topic: l.letterTopic, Partition: partition, Offset: offset}
		claimed[at.String()] = at
	}
	for _, span := range spans {
		span.Start = max(span.Start, claim.TargetEnds[span.Partition])
		for record, err := range kafkalog.Read(ctx, l.in.client, claim.Target, span) {
			if err != nil {
				return err
			}
			if record.Timestamp.After(claim.writtenAt.Add(claimReach)) {
				break
			}
			if last := len(record.Headers) - 1; last >= 0 && record.Headers[last].Key == wire.HeaderReplayOf {
				if at, ok := claimed[string(record.Headers[last].Value)]; ok {
					arrived.add(at.Partition, at.Offset)
				}
			}
		}
	}
	return l.write(ctx, entry{Event: eventReplayed, Claim: claim.Claim, Offsets: arrived})
}
