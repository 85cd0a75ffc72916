package share

import (
	"testing"
	"time"

	"github.com/shareq-go/shareq/internal/idle"
)

func busyAccounts(b *Scheduler, n int) []*account {
	var accounts []*account
	for range n {
		a := b.open(idle.NewSignal(), false)
		b.finish(a, true)
		accounts = append(accounts, a)
	}
	return accounts
}

func TestBusySessionsSplitTheDemandAndIdleOnesStillPoll(t *testing.T) {
	b := NewScheduler(func() Demand { return Demand{Records: 10} }, func(Outlook) {})
	busy, idle := busyAccounts(b, 3), b.open(idle.NewSignal(), false)
	for i, want := range []int{4, 4, 2} {
		if got := b.reserve(busy[i], time.Now()).Records; got != want {
			t.Errorf("session %d may fetch %d, want %d", i, got, want)
		}
	}
	if got := b.reserve(idle, time.Now()).Records; got != 10 {
		t.Errorf("the idle session may fetch %d", got)
	}
}

func TestOneSlotGoesRoundTheBrokers(t *testing.T) {
	b := NewScheduler(func() Demand { return Demand{Records: 1} }, func(Outlook) {})
	accounts := busyAccounts(b, 3)
	served := map[*account]int{}
	for range 30 {
		var winners []*account
		for _, a := range accounts { // the first always asks first
			if b.reserve(a, time.Now()).Records > 0 {
				winners = append(winners, a)
			}
		}
		if len(winners) != 1 {
			t.Fatalf("%d sessions fetch for one slot", len(winners))
		}
		served[winners[0]]++
		b.finish(winners[0], true)
	}
	for i, a := range accounts {
		if served[a] != 10 {
			t.Errorf("session %d had %d of 30 turns", i, served[a])
		}
	}
}

func TestAHungBrokerDoesNotKeepItsReservation(t *testing.T) {
	b := NewScheduler(func() Demand { return Demand{Records: 1} }, func(Outlook) {})
	accounts, now := busyAccounts(b, 2), time.Now()
	b.reserve(accounts[0], now)
	if early, late := b.reserve(accounts[1], now), b.reserve(accounts[1], now.Add(reservationLife)); early.Records != 0 || late.Records != 1 {
		t.Errorf("the other may fetch %d, and later %d", early.Records, late.Records)
	}
}

func TestTheOutlookFollowsFetchesAndRefusals(t *testing.T) {
	var outlook Outlook
	wanted := 1
	b := NewScheduler(func() Demand { return Demand{Records: wanted} }, func(o Outlook) { outlook = o })
	a := b.open(idle.NewSignal(), false)
	check := func(when string, demand Demand, prompt bool, want Outlook) {
		t.Helper()
		if outlook != want || demand.prompt != prompt {
			t.Errorf("%s: %+v, and the fetch is prompt: %t", when, outlook, demand.prompt)
		}
	}
	check("at first", b.reserve(a, time.Now()), false, Outlook{Unchecked: true})
	b.finish(a, true)
	check("after a full fetch", b.reserve(a, time.Now()), true, Outlook{Backlogged: true})
	b.finish(a, false)
	check("after a short one", b.reserve(a, time.Now()), false, Outlook{})
	b.finish(a, false)

	wanted = 0
	check("without a demand", b.reserve(a, time.Now()), false, Outlook{Unchecked: true})
	wanted = 1
	check("a moment later", b.reserve(a, a.lookedAt), false, Outlook{})
	b.finish(a, false)
	wanted = 0
	b.reserve(a, time.Now())
	wanted = 1
	check("much later", b.reserve(a, time.Now().Add(lookLife)), true, Outlook{Unchecked: true})
}
