package wire_test

import (
	"testing"

	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/wire"
)

const (
	memberHeaders   = "shareq-batch:b\nshareq-batch-index:3\n"
	callbackHeaders = "shareq-batch:b\nshareq-batch-size:2\nshareq-batch-counts:1,1,0,0\n"
	chainHeader     = `shareq-then:{"value":"e30=","headers":[{"name":"shareq-id","value":"dXAtNw=="}],"after_ms":1000}` + "\n"
	steppedHeaders  = "shareq-ticket:2,3,40,38,1,35,2\nshareq-parent:7,1893596400250,0,order-7\nshareq-ancestor:order-7\nshareq-journal:{}\n"
	signalHeaders   = "shareq-kind:shareq-signal:shipped\nshareq-priority:-3\nshareq-tenant:acme\nshareq-sealed:1\n"
	gatedHeaders    = "shareq-birth:mail/3/41,id,1893596400250\nshareq-permit:1,2,AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA,1000,tenant\nshareq-ready-at:2030-01-02T16:00:00Z\n"
)

func fuzzRecords(f *testing.F, check func(*testing.T, *kgo.Record)) {
	for _, headers := range []string{
		memberHeaders + chainHeader + sampleJob, callbackHeaders + sampleCopy, sampleCopy + gatedHeaders, sampleCopy + steppedHeaders, signalHeaders,
		"", sampleJob, sampleCopy, sampleLetter, samplePointer, sampleLetter + sampleCopy, sampleCopy + laterHeaders, sampleCopy + letterTrailer, newerCopy, "shareq-kind:\xff\nshareq-at:2030-01-02 15:04:05,5+23:59",
	} {
		f.Add(headers, []byte(sampleValue))
	}
	f.Fuzz(func(t *testing.T, headers string, value []byte) {
		r := fetched(headers)
		r.Value = value
		check(t, r)
	})
}

// checkBecomesALetter holds for whatever was read, with or without an error.
func checkBecomesALetter(t *testing.T, j wire.Job) {
	if j.ID == "" || len(j.Kind) > wire.MaxNameBytes {
		t.Errorf("the id is %q and the kind %q", j.ID, j.Kind)
	}
	l, err := wire.ParseLetter(moved((&wire.Letter{Job: j, Rejected: j.Source}).Record("dlq")))
	if err != nil {
		t.Fatal(err)
	}
	l.Due = j.Due // a letter has the job's own, not a copy's
	same(t, j, l.Job, cmpopts.EquateEmpty())
}

func FuzzParseJob(f *testing.F) {
	fuzzRecords(f, func(t *testing.T, r *kgo.Record) {
		j, err := wire.ParseJob(r)
		checkBecomesALetter(t, j)
		c, copyErr := wire.ParseCopy(moved((&wire.Copy{Job: j, Attempts: 3}).Record("retry")))
		if (err == nil) != (copyErr == nil) {
			t.Errorf("the job read with %v and its copy with %v", err, copyErr)
		}
		same(t, wire.Copy{Job: j, Attempts: 3}, c, cmpopts.EquateEmpty())
	})
}

func FuzzParseCopy(f *testing.F) {
	fuzzRecords(f, func(t *testing.T, r *kgo.Record) {
		c, err := wire.ParseCopy(r)
		checkBecomesALetter(t, c.Job)
		if err == nil {
			c.Error = wire.ClipError(c.Error)
			reads(t, wire.ParseCopy, moved(c.Record("retry")), c)
		}
	})
}

func FuzzParseLetter(f *testing.F) {
	fuzzRecords(f, func(t *testing.T, r *kgo.Record) {
		l, err := wire.ParseLetter(r)
		checkBecomesALetter(t, l.Job)
		if err == nil {
			l.Error, l.Pointer = wire.ClipError(l.Error), false
			reads(t, wire.ParseLetter, moved(l.Record("dlq")), l)
		}
	})
}

func FuzzParseTime(f *testing.F) {
	for _, text := range []string{"2030-01-02T15:04:05.25Z", "20300102t1504+01", "2030-01-02 15:04:05 -0700 MST", "2030-01-02T15:04+01:00[Europe/Paris]"} {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		if at, err := wire.ParseTime(text); err == nil {
			if again, err := wire.ParseTime(wire.FormatTime(at)); err != nil || !again.Equal(at) {
				t.Errorf("%v is read back as %v, %v", at, again, err)
			}
		}
	})
}
