package wire_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/shareq-go/shareq/internal/wire"
)

// What a later release may write.
const (
	laterHeaders = "shareq-later:a\nother:\nshareq-later:b\n"
	newerCopy    = sampleJob + "shareq-copy:3\nshareq-source:mail/3/41\nshareq-attempts:of another form\n"
)

func TestUnknownHeadersPassThroughCopiesALetterAndAReplay(t *testing.T) {
	r := fetched(sampleCopy + laterHeaders + "shareq-replay-of:mail.dlq/0/3")
	var c wire.Copy
	for range 3 {
		var err error
		if c, err = wire.ParseCopy(moved(r)); err != nil {
			t.Fatal(err)
		}
		r = c.Record("retry")
		born := strings.Replace(sampleCopy, "shareq-suspicion", "shareq-birth:elsewhere/0/0,,1893600000000\nshareq-suspicion", 1) // as a replay is
		same(t, show(fetched(born+laterHeaders)), show(r))
	}
	l, err := wire.ParseLetter(moved((&wire.Letter{Job: c.Job, Rejected: c.Source, Unknown: c.Unknown}).Record("dlq")))
	if err != nil {
		t.Fatal(err)
	}
	replay := wire.Copy{Job: l.Job, Unknown: fetched(laterHeaders).Headers}
	reads(t, wire.ParseCopy, moved((&wire.Copy{Job: l.Job, Unknown: l.Unknown}).Record("retry")), replay)
}

func TestACarriedHeaderNeverPassesForAKnownOne(t *testing.T) {
	c, err := wire.ParseCopy(fetched(sampleCopy + "shareq-payload-at-source:true\nshareq-dead-letter:1"))
	if err != nil {
		t.Fatal(err)
	}
	want := wire.Letter{Job: job(), Rejected: c.Source}
	l := want
	l.Unknown = c.Unknown
	reads(t, wire.ParseLetter, moved(l.Record("dlq")), want)

	if l, err = wire.ParseLetter(fetched(sampleLetter + "shareq-suspicion:9\nshareq-copy:1")); err != nil {
		t.Fatal(err)
	}
	reads(t, wire.ParseCopy, moved((&wire.Copy{Job: job(), Unknown: l.Unknown}).Record("retry")), wire.Copy{Job: job()})
}

func TestAPointerKeepsUnknownHeadersOnlyIfTheyAreSmall(t *testing.T) {
	for headers, kept := range map[string]int{laterHeaders: 3, "large:" + strings.Repeat("x", wire.MaxHeaderBytes): 0} {
		pointer := wire.Letter{Job: job(), Rejected: job().Source, Pointer: true, Unknown: fetched(headers).Headers}
		l, err := wire.ParseLetter(pointer.Record("dlq"))
		if err != nil || len(l.Unknown) != kept {
			t.Errorf("%.20q: %d headers were kept (%v), want %d", headers, len(l.Unknown), err, kept)
		}
	}
}

func TestANewerCopyIsLeftWhole(t *testing.T) {
	for headers, id := range map[string]string{newerCopy: "order-17", strings.Replace(newerCopy, "shareq-id:order-17\n", "", 1): "mail/3/41"} {
		r := moved(fetched(headers))
		c, err := wire.ParseCopy(r)
		if !errors.Is(err, wire.ErrNewerVersion) || c.ID != id || c.Kind != "email.send" || c.Unknown != nil {
			t.Errorf("got %+v with %v", c, err)
		}
		same(t, [][]byte{r.Key, r.Value}, [][]byte{c.Key, c.Value})
		same(t, r.Headers, c.Headers)
	}
}

func TestOnlyAHigherNumberIsANewerVersion(t *testing.T) {
	for version, newer := range map[string]bool{"3": true, "10": true, "": false, "0": false, "01": false, "-2": false, "1.5": false, "two": false} {
		_, copyErr := wire.ParseCopy(fetched(sampleJob + "shareq-copy:" + version))
		_, letterErr := wire.ParseLetter(fetched(sampleJob + "shareq-dead-letter:" + version))
		for _, err := range []error{copyErr, letterErr} {
			if err == nil || errors.Is(err, wire.ErrNewerVersion) != newer {
				t.Errorf("version %q: %v", version, err)
			}
		}
	}
}
