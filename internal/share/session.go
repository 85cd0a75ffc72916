package share

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/idle"
	"github.com/shareq-go/shareq/internal/topology"
	"github.com/shareq-go/shareq/internal/wire"
)

// partitionID tells a topic from an earlier one of the same name.
type partitionID struct {
	topic     [16]byte
	partition int32
}

// session is a consumer's share session with one broker.
type session struct {
	*Consumer
	node    int32
	broker  *kgo.Broker
	account *account
	mail    mailbox
	routed  atomic.Pointer[routes]
	refusal atomic.Pointer[error] // set while the broker keeps refusing other members' partitions
	trouble trouble

	epoch           int32  // 0 while no session is open
	named           routes // what the broker has in the session
	scope           scope
	scan            scan
	expiringFetches expiringFetches
	tables          map[partitionID]*lockTable
	lock            time.Duration
	tally           Tally
	quota           quota
	emptyPolls      int
	hurried         bool          // an urgent acknowledgement was the last news, and more may follow
	settledSince    time.Duration // when an acknowledgement was first seen to wait; 0 if none does
	quietUntil      time.Duration // no request before this
	fetchAfter      time.Duration
	fatal           error
}

func newSession(c *Consumer, node int32) *session {
	s := &session{Consumer: c, node: node, broker: c.client.Broker(int(node)), tables: map[partitionID]*lockTable{}, lock: 30 * time.Second}
	s.mail.wake = idle.NewSignal()
	s.account = c.cfg.Scheduler.open(s.mail.wake, c.cfg.Slotless)
	s.routed.Store(new(routes))
	return s
}

// run serves until ctx ends. Requests use wire, which outlives it: cancelling one
// closes the connection, and the broker then takes back every lock.
func (s *session) run(ctx, wire context.Context) error {
	timer := time.NewTimer(time.Hour)
	defer timer.Stop()
	for ctx.Err() == nil && s.fatal == nil {
		worked, next := s.step(wire)
		s.report()
		if !worked {
			timer.Reset(next - s.now())
			select {
			case <-ctx.Done():
			case <-s.mail.wake:
			case <-timer.C:
			}
		}
	}
	s.cfg.Scheduler.withdraw(s.account, true)
	s.close(wire)
	s.report()
	return s.fatal
}

// step sends what is due, or returns when to look again.
func (s *session) step(ctx context.Context) (worked bool, next time.Duration) {
	if s.now() < s.quietUntil {
		s.cfg.Scheduler.withdraw(s.account, false)
		return false, s.quietUntil
	}
	routed := *s.routed.Load()
	mustAt, mayAt := s.ackTimes(routed)
	if mustAt <= s.now() {
		s.acknowledge(ctx)
		worked = true
	}

	next = min(mustAt, mayAt)
	own, others := s.countRoutes(routed)
	switch {
	case s.now() < s.quietUntil:
		return true, 0
	case len(routed) == 0:
		s.cfg.Scheduler.withdraw(s.account, true)
		s.trouble.set(nil)
	case own == 0 && s.now() < s.scope.narrowUntil:
		s.cfg.Scheduler.withdraw(s.account, true)
		next = min(next, s.scope.narrowUntil)
	case s.now() < s.fetchAfter:
		s.cfg.Scheduler.withdraw(s.account, true)
		next = min(next, s.fetchAfter)
	default:
		if s.fetchExpiring(ctx, routed) {
			worked = true
		}
		if s.now() < max(s.quietUntil, s.fetchAfter) { // that fetch has failed
			return true, 0
		}
		if s.cfg.Yields != nil && s.cfg.Yields() {
			s.cfg.Scheduler.withdraw(s.account, true)
			next = min(next, s.now()+reservationLife)
			break
		}
		demand := s.cfg.Scheduler.reserve(s.account, time.Now())
		if demand.Scan {
			s.cfg.Scheduler.finishScanFetch(s.account, s.fetchForScan(ctx, routed, demand))
			return true, 0
		}
		if demand.Records > 0 {
			demand = s.quota.cap(demand)
			wide := s.scope.choose(s.now(), own, others, s.emptyPolls)
			got := s.fetch(ctx, s.partitionsOf(routed, wide), demand, wide).records
			s.scope.fetched(s.now(), wide, got >= demand.Records)
			s.cfg.Scheduler.finish(s.account, got >= demand.Records)
			return true, 0
		}
		next = min(next, s.now()+reservationLife)
	}
	if !worked && mayAt <= s.now() {
		s.acknowledge(ctx)
		worked = true
	}
	return worked, next
}

// ackTimes returns when a request must go out for acknowledgements alone, and when
// one should if no fetch has carried them by then.
func (s *session) ackTimes(routed routes) (mustAt, mayAt time.Duration) {
	now := s.now()
	mustAt, mayAt = now+time.Minute, now+time.Minute
	if s.mail.settled.Load() {
		if s.settledSince == 0 {
			s.settledSince = now
		}
		mayAt = s.settledSince + ackLinger
	}
	if s.mail.urgent.Load() {
		mustAt = now
	}
	for id, t := range s.tables {
		lockedAt, holding := t.oldestLock()
		switch _, isRouted := routed[id]; {
		case !holding:
			delete(s.tables, id)
		case len(t.parts) > 0:
			mustAt = now
		case !isRouted: // naming it in a fetch would fetch from it
			mustAt = min(mustAt, mayAt, lockedAt+renewInterval(s.lock))
		default:
			mustAt = min(mustAt, lockedAt+renewInterval(s.lock))
		}
	}
	return mustAt, mayAt
}

// close releases what is unsettled and ends the session.
func (s *session) close(ctx context.Context) {
	expiring := false
	for _, t := range s.tables {
		for _, l := range t.held {
			l.Settle(Release)
			if l.ack() == Renew {
				expiring = true
				l.end(confirmed)
			}
		}
		t.sweep()
	}
	for s.holding() && idle.Sleep(ctx, s.quietUntil-s.now()) {
		s.acknowledge(ctx)
	}
	if expiring && s.epoch > 0 {
		s.fetchNothing(ctx) // the end of a session frees the locks of only those partitions that are in it
	}
	if s.epoch > 0 {
		s.epoch = -1
		_, _ = s.acknowledgeRequest(nil).RequestWith(ctx, s.broker) // closing the connection does the same
	}
	s.loseAll()
}

func (s *session) holding() bool {
	for _, t := range s.tables {
		if len(t.held) > 0 {
			return true
		}
	}
	return false
}

func (s *session) loseAll() {
	for _, t := range s.tables {
		t.loseAll()
	}
}

func (s *session) tableOf(id partitionID) *lockTable {
	t, ok := s.tables[id]
	if !ok {
		t = &lockTable{topic: s.cfg.Topic, topicID: wire.FormatTopicID(id.topic), partition: id.partition, epoch: s.started, mail: &s.mail, tally: &s.tally}
		s.tables[id] = t
	}
	return t
}

func (s *session) report() {
	if s.tally != (Tally{}) {
		s.cfg.Report(s.tally)
		s.tally = Tally{}
	}
}

// answered takes a request's own result, and reports whether its content counts.
func (s *session) answered(transport error, code int16, message *string) bool {
	err := transport
	if err == nil {
		err = admin.ResponseError(code, message)
	}
	if err == nil {
		s.epoch = max(s.epoch+1, 1) // the counter wraps to 1
		return true
	}
	sessionGone := errors.Is(err, kerr.ShareSessionNotFound)
	if transport != nil || sessionGone {
		s.loseAll() // the locks end with the connection, or run out; any other error leaves them
	}
	if !sessionGone || s.epoch == 0 {
		s.fail(err)
		s.staleRoutes.Send()
	}
	s.epoch, s.named = 0, nil
	s.mail.post(false)
	return false
}

func (s *session) fail(err error) {
	s.quietUntil = s.now() + errorPause
	s.trouble.set(s.explain(fmt.Errorf("broker %d: %w", s.node, err)))
}

// conclude takes the broker's answer to one partition's list.
func (s *session) conclude(t *lockTable, list []entry, sentAt time.Duration, err error) {
	switch {
	case err == nil:
		t.confirm(list, sentAt, s.lock)
	case errors.Is(err, kerr.InvalidRecordState) && strings.Contains(err.Error(), "Renewing acquisition locks is not enabled"):
		s.fatal = admin.Remedy(err, fmt.Sprintf("group %q does not allow locks to be renewed, so slow jobs would run twice", s.cfg.Group), "set "+topology.Renewal+"=true on it")
		t.refuse(list)
	case errors.Is(err, kerr.InvalidRecordState), errors.Is(err, kerr.InvalidRequest):
		t.refuse(list)
	case leaderMoved(err):
		t.loseAll()
		s.staleRoutes.Send()
	default: // the state write failed and was rolled back, so the list can be sent again
		t.writeFailed = true
		s.fail(err)
		s.mail.post(false)
	}
}

// leaderMoved reports an error after which the broker no longer has our locks.
func leaderMoved(err error) bool {
	for _, moved := range []error{kerr.NotLeaderForPartition, kerr.UnknownTopicOrPartition, kerr.UnknownTopicID, kerr.FencedLeaderEpoch, kerr.FencedStateEpoch} {
		if errors.Is(err, moved) {
			return true
		}
	}
	return false
}
