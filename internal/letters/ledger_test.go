package letters

import (
	"testing"

	"github.com/shareq-go/shareq/internal/kafkalog"
)

func TestAPurgeThatArrivesAfterItsClaimHasLapsedIsVoid(t *testing.T) {
	l := ledger{spans: []kafkalog.Span{{End: 2}}, replayed: offsetSet{}, purged: offsetSet{}, closedPurges: map[string]bool{}}
	first, second := runs{}, runs{}
	first.add(0, 0)
	second.add(0, 1)
	for _, e := range []entry{
		{Event: eventClaimed, Claim: "in time"}, {Event: eventPurged, Claim: "in time", Offsets: first}, {Event: eventReplayed, Claim: "in time"},
		{Event: eventClaimed, Claim: "late"}, {Event: eventReplayed, Claim: "late"}, {Event: eventPurged, Claim: "late", Offsets: second},
	} {
		e.Version = ledgerVersion
		if err := l.apply(e); err != nil {
			t.Fatal(err)
		}
	}
	if !l.purged.has(0, 0) || l.purged.has(0, 1) {
		t.Errorf("purged in time: %t; late: %t", l.purged.has(0, 0), l.purged.has(0, 1))
	}
}
