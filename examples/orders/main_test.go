package main

import (
	"regexp"
	"strings"
	"testing"

	"github.com/shareq-go/shareq/internal/kafkatest"
)

func TestEachOrderComesToItsEnd(t *testing.T) {
	var out strings.Builder
	kafkatest.Must(t, run(kafkatest.Start(t).Brokers, kafkatest.Name(), &out))
	for want, times := range map[string]int{
		`made charge`: 2, `refunded`: 1, `lost +refunded`: 1, `lost +is dead: .*no signal came in time`: 1, `shipping +timed_out`: 1,
		`shipped +is succeeded: .*a box of cups.* went by rail`: 1, `declined +is dead: .*the card is declined`: 1,
	} {
		if got := len(regexp.MustCompile(want).FindAllString(out.String(), -1)); got != times {
			t.Errorf("%q is there %d times, want %d:\n%s", want, got, times, &out)
		}
	}
}
