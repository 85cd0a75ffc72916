package share

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/shareq-go/shareq/internal/idle"
)

func newTable() *lockTable {
	return &lockTable{epoch: time.Now(), mail: &mailbox{wake: idle.NewSignal()}, tally: new(Tally)}
}

func acquire(l *lockTable, offsets ...int64) []*Lock {
	var records []*Lock
	for _, offset := range offsets {
		r := &Lock{deliveries: 1, table: l, first: offset, last: offset}
		r.extend(time.Second, time.Minute)
		records = append(records, r)
	}
	l.add(slices.Clone(records))
	return records
}

func TestAcknowledgementsCoalesceAndTheRestIsRenewed(t *testing.T) {
	l := newTable()
	records := acquire(l, 0, 1, 2, 3, 4, 7)
	for i, ack := range map[int]Ack{0: Accept, 1: Accept, 3: Reject, 4: Accept, 5: Accept} {
		records[i].Settle(ack)
	}
	records[0].Settle(Release) // too late

	want := []ackRange{{0, 1, Accept}, {3, 3, Reject}, {4, 4, Accept}, {7, 7, Accept}}
	if got := coalesce(l.fresh(0)); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if got, want := coalesce(l.fresh(2*time.Second)), slices.Insert(want, 1, ackRange{2, 2, Renew}); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestALateAcknowledgementDoesNotSettleTheNextDelivery(t *testing.T) {
	l := newTable()
	old := acquire(l, 1, 2, 3)
	again := acquire(l, 0, 2)
	old[1].Settle(Accept)
	if list := l.fresh(0); len(list) > 0 || old[1].Remaining(l.epoch) > 0 || again[1].Remaining(l.epoch) == 0 || old[2].Remaining(l.epoch) == 0 || l.tally.Lost != 1 {
		t.Errorf("sends %v, with the tally %+v", coalesce(list), l.tally)
	}
	if got, want := coalesce(l.fresh(time.Hour)), []ackRange{{0, 3, Renew}}; !slices.Equal(got, want) {
		t.Errorf("renews %v, want %v", got, want)
	}
}

func TestALapsedLockIsLeftOut(t *testing.T) {
	l := newTable()
	records := acquire(l, 0, 1)
	l.confirm([]entry{{records[1], Renew}}, time.Minute, time.Minute)
	records[0].Settle(Accept)
	records[1].Settle(Accept)
	l.expire(90 * time.Second)
	if got, want := coalesce(l.fresh(0)), []ackRange{{1, 1, Accept}}; !slices.Equal(got, want) || l.tally.Failed[Accept] != 1 {
		t.Errorf("sends %v, want %v; the tally is %+v", got, want, l.tally)
	}
}

func TestARefusedListSinksOnlyItsBadRecords(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		bad := rapid.SliceOfN(rapid.Bool(), 1, 64).Draw(t, "bad")
		l := newTable()
		var records []*Lock
		for request := 0; len(records) < len(bad) || len(l.held) > 0; request++ {
			for range min(rapid.IntRange(1, 64).Draw(t, "arriving"), len(bad)-len(records)) {
				records = append(records, acquire(l, int64(len(records)))...)
				records[len(records)-1].Settle(Accept)
			}
			list := l.next(0)
			if len(list) == 0 || request > 2*len(bad) || !slices.IsSortedFunc(list, func(a, b entry) int { return int(a.lock.first - b.lock.first) }) {
				t.Fatalf("request %d is %v", request, coalesce(list))
			}
			if slices.ContainsFunc(list, func(e entry) bool { return bad[e.lock.first] }) {
				l.refuse(list)
			} else {
				l.confirm(list, 0, time.Minute)
			}
		}
		for i, r := range records {
			if (r.state.Load() == lost) != bad[i] {
				t.Fatalf("offset %d ended in state %d", i, r.state.Load())
			}
		}
	})
}

func TestLocksAreRenewedWhileAcknowledgementsCannotBeStored(t *testing.T) {
	l := newTable()
	acquire(l, 0, 1)[0].Settle(Accept)
	l.writeFailed = true
	for _, want := range [][]ackRange{{{0, 1, Renew}}, {{0, 0, Accept}, {1, 1, Renew}}} {
		if got := coalesce(l.next(time.Hour)); !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	}
}

func TestAnUnfinishedRangeMissesOneRequest(t *testing.T) {
	const never, due = 0, time.Hour
	for name, test := range map[string]struct {
		settle        func(second []*Lock)
		renewBefore   time.Duration
		first, second []ackRange
	}{
		"unfinished": {func(rs []*Lock) { rs[1].Settle(Accept) }, never, []ackRange{{0, 1, Accept}}, []ackRange{{3, 3, Accept}}},
		"finished":   {func(rs []*Lock) { rs[0].Settle(Accept); rs[1].Settle(Accept) }, never, []ackRange{{0, 3, Accept}}, nil},
		"released":   {func(rs []*Lock) { rs[1].Settle(Release) }, never, []ackRange{{0, 1, Accept}, {3, 3, Release}}, nil},
		"awaited":    {func(rs []*Lock) { rs[0].waiter.Store(new(func(bool) {})); rs[0].Settle(Accept) }, never, []ackRange{{0, 2, Accept}}, nil},
		"to renew":   {func([]*Lock) {}, due, []ackRange{{0, 1, Accept}, {2, 3, Renew}}, nil},
	} {
		l := newTable()
		records := acquire(l, 0, 1, 2, 3)
		records[0].settleWhole, records[1].inRange, records[2].settleWhole, records[3].inRange = true, true, true, true
		records[0].Settle(Accept)
		records[1].Settle(Accept)
		test.settle(records[2:])
		l.mail.settled.Store(false)

		list := l.fresh(test.renewBefore)
		l.confirm(list, 0, time.Minute)
		if got, again := coalesce(list), l.mail.settled.Load(); !slices.Equal(got, test.first) || again != (test.second != nil) {
			t.Errorf("%s: first sends %v, want %v; asks for another request: %t", name, got, test.first, again)
		}
		if got := coalesce(l.fresh(never)); !slices.Equal(got, test.second) {
			t.Errorf("%s: then sends %v, want %v", name, got, test.second)
		}
	}
}
