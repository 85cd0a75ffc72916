package exact

import (
	"time"

	"github.com/shareq-go/shareq/internal/share"
	"github.com/shareq-go/shareq/internal/wire"
	"github.com/shareq-go/shareq/test/workload"
)

const deliveryLimit = 5

// sharePartition is a share group's state in one partition.
type sharePartition struct {
	*log
	world      *world
	start      int64 // all records before it are finished
	deliveries map[int64]*delivery
	newest     int64 // of the records that were delivered
}

// delivery is the state of a record that has been acquired.
type delivery struct {
	count    int
	holder   *lock
	expires  time.Time
	finished bool
}

func (w *world) newShareGroup(t *topic) (partitions []*sharePartition) {
	for _, l := range t.partitions {
		partitions = append(partitions, &sharePartition{log: l, world: w, deliveries: map[int64]*delivery{}})
	}
	return partitions
}

// acquire returns the lowest free record in the window, or nil.
func (s *sharePartition) acquire(by *process) *lock {
	for offset := s.start; offset < min(s.end, s.start+int64(s.world.policy.Window)); offset++ {
		d := s.deliveries[offset]
		if d == nil {
			d = new(delivery)
			s.deliveries[offset] = d
		}
		if d.finished || d.holder != nil {
			continue
		}
		d.count++
		d.holder, s.newest = &lock{process: by, partition: s, offset: offset, deliveries: d.count}, max(s.newest, offset)
		s.renew(d.holder)
		return d.holder
	}
	return nil
}

// renew reports false for a lock that is not the record's.
func (s *sharePartition) renew(l *lock) bool {
	d := s.deliveries[l.offset]
	if d.holder != l {
		return false
	}
	d.expires = s.world.now.Add(workload.LockDuration)
	l.expires = d.expires.Add(-100 * time.Millisecond)
	return true
}

func (s *sharePartition) acknowledge(l *lock, ack share.Ack) bool {
	d := s.deliveries[l.offset]
	if d.holder != l {
		return false
	}
	s.world.history.noteAck(s.world.now, s.at(l.offset), l.process, ack)
	d.holder, d.finished = nil, ack != share.Release
	if !d.finished && d.count >= deliveryLimit {
		s.world.fail("%v was released on its last delivery, and is archived", l.Position())
	}
	s.advance()
	return true
}

// takeBack ends the deliveries for which isLost is true, as a lock that runs out or a session that closes does.
func (s *sharePartition) takeBack(isLost func(*delivery) bool) {
	for offset := s.start; s.deliveries[offset] != nil; offset++ {
		d := s.deliveries[offset]
		if d.holder == nil || !isLost(d) {
			continue
		}
		s.world.excuse(s.at(offset), "its record's lock is lost")
		if d.finished = d.count >= deliveryLimit; d.finished {
			s.world.noteArchived(s.at(offset))
		}
		d.holder = nil
	}
	s.advance()
}

func (s *sharePartition) advance() {
	for d := s.deliveries[s.start]; d != nil && d.finished; d = s.deliveries[s.start] {
		s.start++
	}
}

func (s *sharePartition) backlog() int64 {
	backlog := s.end - s.start
	for offset := s.start; s.deliveries[offset] != nil; offset++ {
		if s.deliveries[offset].finished {
			backlog--
		}
	}
	return backlog
}

// lock is a [claim.Lock]: one delivery as its worker knows it.
type lock struct {
	process    *process
	partition  *sharePartition
	offset     int64
	deliveries int

	expires   time.Time // zero once it is settled, or known to be lost
	hasAnswer bool      // the claim has chosen its acknowledgement
}

func (l *lock) Position() wire.Position {
	return wire.Position{Topic: l.partition.topic.name, Partition: l.partition.number, Offset: l.offset}
}

func (l *lock) Remaining(now time.Time) time.Duration {
	if now.After(l.expires) {
		return 0
	}
	return l.expires.Sub(now)
}

func (l *lock) Behind() int64        { return l.partition.newest - l.offset }
func (l *lock) Settle(ack share.Ack) { l.SettleThen(ack, func(bool) {}) }

func (l *lock) SettleThen(ack share.Ack, done func(confirmed bool)) {
	if l.hasAnswer {
		l.process.fail("%v is acknowledged twice", l.Position())
	}
	l.hasAnswer = true
	l.process.soon(func() { l.send(ack, done) })
}

func (l *lock) send(ack share.Ack, done func(confirmed bool)) {
	switch p := l.process; {
	case l.Remaining(p.now) == 0:
		done(false)
	case !p.isConnected():
		p.AfterFunc(tick, func() { l.send(ack, done) })
	default:
		confirmed := l.partition.acknowledge(l, ack)
		l.expires = time.Time{}
		p.soon(func() { done(confirmed) })
	}
}
