package main

import (
	"testing"
	"time"
)

func TestASoakRefusesWhatGrowsSteadily(t *testing.T) {
	quarter := func(takeover time.Duration, bytes int64) []period {
		return []period{{takeover: takeover, bytes: map[string]int64{"gates": bytes}}}
	}
	before := quarter(time.Second, 100)
	if err := checkLevel(before, quarter(1100*time.Millisecond, 110)); err != nil {
		t.Error(err)
	}
	for name, after := range map[string][]period{
		"a topic": quarter(time.Second, 200), "a takeover": quarter(2*time.Second, 100), "a topic that was not measured": quarter(time.Second, 0),
	} {
		if checkLevel(before, after) == nil {
			t.Errorf("%s has passed", name)
		}
	}
}
