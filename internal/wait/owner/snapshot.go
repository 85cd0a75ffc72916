package owner

import (
	"context"
	"time"

	"github.com/shareq-go/shareq/internal/partlog"
	"github.com/shareq-go/shareq/internal/wait"
	"github.com/shareq-go/shareq/internal/wire"
)

const (
	// A snapshot is taken once the log has grown by leastTail records, and by as many as are live.
	// So snapshots cost each record a little, and a takeover reads at most that many more than are live.
	leastTail = 10_000

	// snapshotPatience is how long a partition stands still for its steps to finish, and snapshotRetry how long it then goes on without a snapshot.
	snapshotPatience = 500 * time.Millisecond
	snapshotRetry    = time.Minute

	// bookmarkTimeout is how long a takeover looks for a snapshot before it reads the whole log.
	bookmarkTimeout = 3 * time.Second
)

// snapshotTimes is under its partition's lock.
type snapshotTimes struct {
	last    time.Time // zero if there is none
	retryAt time.Time // zero unless one is being stored, or the last try has failed
}

// hasLongTail and wantsSnapshot need mu.
func (p *partition) hasLongTail() bool {
	records, live := p.machine.SinceSnapshot()
	return p.snapshots.retryAt.IsZero() && (records >= max(leastTail, live) || p.machine.NeedsSnapshot())
}

func (p *partition) wantsSnapshot(now time.Time) bool {
	times := &p.snapshots
	if now.Before(times.retryAt) {
		return false
	}
	times.retryAt = time.Time{}
	records, _ := p.machine.SinceSnapshot()
	isAging := records > 0 && !times.last.IsZero() && now.Sub(times.last) > p.owner.log.MaxGap()/2 // it would soon be void
	return isAging || p.hasLongTail()
}

// takeSnapshot returns nil unless one is wanted and can be had. It must come between two rounds.
func (p *partition) takeSnapshot(ctx context.Context) (snapshot *wait.Snapshot) {
	var wanted bool
	p.locked(func(*wait.Machine) {
		if wanted = p.wantsSnapshot(time.Now()); wanted {
			p.snapshots.retryAt = time.Now().Add(snapshotRetry)
		}
	})
	if !wanted {
		return nil
	}
	patience, cancel := context.WithTimeout(ctx, snapshotPatience)
	defer cancel()
	if p.window.Acquire(patience, p.windowSize) != nil {
		return nil
	}
	defer p.window.Release(p.windowSize)
	_ = p.log.NearEnd(patience, func() {
		if ctx.Err() == nil { // or else steps have been dropped
			p.locked(func(m *wait.Machine) { snapshot = m.Snapshot(time.Now()) })
		}
	})
	return snapshot
}

// storeSnapshot only logs a failure. The next owner then reads more.
func (p *partition) storeSnapshot(ctx context.Context, snapshot *wait.Snapshot) {
	var at wire.Position
	write := partlog.WriteOf(p.log.Number, snapshot.Record(), nil)
	write.At = &at
	err := p.owner.log.Log().Write(p.log.Writes, write)
	if err == nil {
		err = p.log.SetBookmark(p.log.Writes, at.Offset)
	}
	if err != nil && ctx.Err() == nil {
		p.log.Logger.Info("cannot store a snapshot for now, so the next owner may take longer to start", "error", err)
	}
	p.locked(func(*wait.Machine) {
		if err == nil {
			p.snapshots = snapshotTimes{last: snapshot.At}
		} else {
			p.snapshots.last = time.Unix(1, 0) // so that it is aging
		}
	})
}

// Restore implements [partlog.State].
func (p *partition) Restore(ctx context.Context) (next int64, asOf time.Time) {
	snapshot, err := p.findSnapshot(ctx)
	if snapshot != nil {
		if err = p.log.Pick(ctx, snapshot.Offsets, p.Apply); err == nil {
			p.locked(func(m *wait.Machine) { err, p.snapshots.last = m.Restore(snapshot), snapshot.At })
		}
		if err == nil {
			return snapshot.End, snapshot.At
		}
		p.Reset()
	}
	if err != nil && ctx.Err() == nil {
		p.log.Logger.Info("cannot use the last snapshot, so all of the partition is read", "error", err)
	}
	return 0, time.Time{}
}

// findSnapshot returns nil if there is none.
func (p *partition) findSnapshot(ctx context.Context) (*wait.Snapshot, error) {
	ctx, cancel := context.WithTimeout(ctx, bookmarkTimeout)
	defer cancel()
	raw, err := p.log.Bookmarked(ctx)
	if raw == nil {
		return nil, err
	}
	snapshot, err := wait.ParseSnapshot(raw)
	if err != nil {
		return nil, err
	}
	return snapshot, nil
}
