package letters

import (
	"context"
	"crypto/rand"
	"math"
	"slices"
	"time"

	"github.com/shareq-go/shareq/internal/idle"
	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/wire"
)

// A replay writes to two topics, and may die between them. So it first claims a
// batch in the ledger, and only the oldest open claim of a group may write. Once
// a claim has lapsed, the next replay looks in the target for what arrived. A purge
// takes a claim too, so that no letter is both replayed and purged.
const (
	claimLife  = 15 * time.Second
	claimWrite = 10 * time.Second // the part of it in which jobs may be written
	claimPoll  = 50 * time.Millisecond
	claimReach = time.Hour // how long after a claim, by any producer's clock, its jobs are looked for
)

// claim returns once it holds the oldest open claim of its group. A claim without offsets writes to no target.
func (l *ledger) claim(ctx context.Context, target string, offsets runs) (id string, writeBy time.Time, err error) {
	claim := entry{Event: eventClaimed, Offsets: offsets, Target: target, TargetEnds: map[int32]int64{}}
	for {
		if err := l.settleClaims(ctx); err != nil {
			return "", writeBy, err
		}
		spans, err := l.targetSpans(ctx, claim)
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
		if oldest, _ := l.oldestClaim(); oldest.Claim == claim.Claim {
			return claim.Claim, writeBy, nil
		}
		if err := l.release(ctx, claim.Claim, nil); err != nil {
			return "", writeBy, err
		}
	}
}

// release closes a claim, and notes which letters it has replayed.
func (l *ledger) release(ctx context.Context, claim string, replayed runs) error {
	return l.write(ctx, entry{Event: eventReplayed, Claim: claim, Offsets: replayed})
}

func (l *ledger) targetSpans(ctx context.Context, claim entry) ([]kafkalog.Span, error) {
	if len(claim.Offsets) == 0 {
		return nil, nil
	}
	return kafkalog.Spans(ctx, l.queue.Client, claim.Target)
}

// oldestClaim passes over those of other queues that share the dead-letter topic.
func (l *ledger) oldestClaim() (entry, bool) {
	isOurs := func(e entry) bool { return e.Target == l.queue.Names.Retry || e.Target == l.queue.Names.Queue }
	if i := slices.IndexFunc(l.claims, isOurs); i >= 0 {
		return l.claims[i], true
	}
	return entry{}, false
}

// settleClaims waits until no claim of the group is open, and closes those that lapse.
func (l *ledger) settleClaims(ctx context.Context) error {
	firstSeen := map[string]time.Time{} // bounds the wait for a claim from a clock that runs ahead
	for {
		claim, open := l.oldestClaim()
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
		if still, _ := l.oldestClaim(); lapsed && still.Claim == claim.Claim {
			if err := l.closeLapsed(ctx, claim); err != nil {
				return err
			}
		}
	}
}

// closeLapsed records which of a claim's jobs are in its target.
func (l *ledger) closeLapsed(ctx context.Context, claim entry) error {
	spans, err := l.targetSpans(ctx, claim)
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
		for record, err := range kafkalog.Read(ctx, l.queue.Client, claim.Target, span) {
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
	return l.release(ctx, claim.Claim, arrived)
}
