package names_test

import (
	"strings"
	"testing"

	"github.com/shareq-go/shareq/internal/names"
)

func TestFor(t *testing.T) {
	own := names.Set{Queue: "mail", Group: "mail", Retry: "mail.retry", Timers: "mail.timers"}
	for group, want := range map[string]names.Set{
		"":        own,
		"mail":    own,
		"billing": {Queue: "mail", Group: "billing", Retry: "billing.mail.retry", Timers: "billing.mail.timers"},
	} {
		if got := names.For("mail", group); got != want {
			t.Errorf("group %q: got %+v, want %+v", group, got, want)
		}
	}
}

func TestCheckTopic(t *testing.T) {
	for name, legal := range map[string]bool{
		"a": true, "Mail.v2_x-y": true, "...": true, strings.Repeat("a", 249): true,
		"": false, ".": false, "..": false, "a b": false, "a/b": false, "mail\n": false, "é": false,
		strings.Repeat("a", 250): false, strings.Repeat("a", 1<<20): false,
	} {
		err := names.CheckTopic(name)
		if (err == nil) != legal || err != nil && len(err.Error()) > 200 {
			t.Errorf("%.20q: %.300v", name, err)
		}
	}
}
