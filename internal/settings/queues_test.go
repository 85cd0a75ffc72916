package settings

import (
	"strings"
	"testing"
)

func TestOrderedIsReadAsPeopleWriteIt(t *testing.T) {
	for text, want := range map[string]bool{
		"events:ordered": true, "events : ORDERED , other": true, "events:ordered:weight=2": true, "events:weight=2:ordered = Yes": true,
		"/^events/:ordered=true": true, "events:ordered=off": false, "events ordered": false,
	} {
		var queues Queues
		if err := queues.UnmarshalText([]byte(text)); err != nil || queues[0].Ordered != want {
			t.Errorf("%q gives %+v: %v", text, queues, err)
		}
	}
	for text, want := range map[string]string{
		"events:ordered=by-key": "not true or false", "events:ordered=": "not true or false", "events:ordered:ordered": "repeated", "events:orderedx": "events:ordered",
	} {
		if err := new(Queues).UnmarshalText([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want %q", text, err, want)
		}
	}
}
