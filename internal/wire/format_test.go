package wire_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/wire"
)

// Records stay in topics across releases, so these samples must always be read.
const (
	sampleJob = `shareq-kind:email.send
shareq-id:order-17
tenant:acme
shareq-at:2030-01-02T15:04:05Z
shareq-deadline:2030-01-03T00:00:00Z
`
	sampleCopy = sampleJob + `shareq-copy:1
shareq-source:mail/3/41
shareq-enqueued-at:2030-01-02T15:00:00.25Z
shareq-attempts:2
shareq-due:2030-01-02T16:00:00Z
shareq-suspicion:1
shareq-error:mailbox full
shareq-reason:exhausted
`
	letterTrailer = `shareq-dead-letter:1
shareq-source:mail/3/41
shareq-enqueued-at:2030-01-02T15:00:00.25Z
shareq-queue:mail
shareq-group:senders
shareq-reason:exhausted
shareq-error:mailbox full
shareq-attempts:8
shareq-failed-at:2030-01-02T16:00:00Z
shareq-rejected:senders.mail.retry/0/7
`
	sampleLetter  = sampleJob + letterTrailer
	samplePointer = "shareq-kind:email.send\nshareq-id:order-17\n" + letterTrailer + "shareq-payload-at-source:true\n"

	sampleValue = `{"Order":9007199254740993}`
)

var (
	enqueuedAt = time.Date(2030, 1, 2, 15, 0, 0, 250e6, time.UTC)
	later      = time.Date(2030, 1, 2, 16, 0, 0, 0, time.UTC)
)

// fetched returns a record whose headers are the lines name:value.
func fetched(headers string) *kgo.Record {
	r := &kgo.Record{Topic: "mail", Partition: 3, Offset: 41, Timestamp: enqueuedAt, Key: []byte("key"), Value: []byte(sampleValue)}
	for line := range strings.Lines(headers) {
		key, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ":")
		r.Headers = append(r.Headers, kgo.RecordHeader{Key: key, Value: []byte(value)})
	}
	return r
}

func show(r *kgo.Record) string {
	text := fmt.Appendf(nil, "%s=%s\n", r.Key, r.Value)
	for _, h := range r.Headers {
		text = fmt.Appendf(text, "%s:%s\n", h.Key, h.Value)
	}
	return string(text)
}

func job() wire.Job {
	return wire.Job{
		Key: []byte("key"), Value: []byte(sampleValue), Headers: fetched(sampleJob).Headers, ID: "order-17", Kind: "email.send",
		Due: time.Date(2030, 1, 2, 15, 4, 5, 0, time.UTC), Deadline: time.Date(2030, 1, 3, 0, 0, 0, 0, time.UTC),
		EnqueuedAt: enqueuedAt, Source: wire.Position{Topic: "mail", Partition: 3, Offset: 41},
	}
}

func same[T any](t *testing.T, want, got T, opts ...cmp.Option) {
	t.Helper()
	if diff := cmp.Diff(want, got, opts...); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func reads[T any](t *testing.T, parse func(*kgo.Record) (T, error), r *kgo.Record, want T) {
	t.Helper()
	got, err := parse(r)
	if err != nil {
		t.Error(err)
	}
	same(t, want, got)
}

// moved returns the record as it is fetched from another topic.
func moved(r *kgo.Record) *kgo.Record {
	r.Topic, r.Partition, r.Offset, r.Timestamp = "elsewhere", 0, 0, later
	return r
}

func TestJobFormat(t *testing.T) { reads(t, wire.ParseJob, fetched(sampleJob), job()) }

func TestCopyFormat(t *testing.T) {
	c := wire.Copy{Job: job(), Attempts: 2, Suspicion: 1, Error: "mailbox full", Verdict: "exhausted"}
	c.Due = later
	same(t, show(fetched(sampleCopy)), show(c.Record("retry")))
	reads(t, wire.ParseCopy, moved(fetched(sampleCopy)), c)

	c.SuspectLimit = 16
	limited := strings.Replace(sampleCopy, "shareq-error", "shareq-suspect-limit:16\nshareq-error", 1)
	same(t, show(fetched(limited)), show(c.Record("retry")))
	reads(t, wire.ParseCopy, moved(fetched(limited)), c)
}

func TestLetterFormat(t *testing.T) {
	l := wire.Letter{
		Job: job(), Queue: "mail", Group: "senders", Reason: "exhausted", Error: "mailbox full", Attempts: 8, FailedAt: later,
		Rejected: wire.Position{Topic: "senders.mail.retry", Offset: 7},
	}
	same(t, show(fetched(sampleLetter)), show(l.Record("dlq")))
	reads(t, wire.ParseLetter, moved(fetched(sampleLetter)), l)

	l.Pointer = true
	pointer := moved(fetched(samplePointer))
	pointer.Key, pointer.Value = []byte("order-17"), []byte{}
	same(t, show(pointer), show(l.Record("dlq")))
	l.Key, l.Value, l.Headers, l.Due, l.Deadline = pointer.Key, pointer.Value, pointer.Headers[:2], time.Time{}, time.Time{}
	reads(t, wire.ParseLetter, pointer, l)
}

func TestHeadersAsPeopleTypeThem(t *testing.T) {
	r := fetched("shareq-kind:overridden\n Shareq-Kind : email.send\r\nSHAREQ-ID:\torder-17\nshareq-at: 2030-01-02 17:04:05+02:00 \nshareq-deadline:2030-01-03t00:00:00z")
	want := job()
	want.Headers = r.Headers
	reads(t, wire.ParseJob, r, want)
}

func TestAJobWithNoIDKeepsThatOfItsPosition(t *testing.T) {
	for _, headers := range []string{"", "shareq-id: \nshareq-at:"} {
		j, err := wire.ParseJob(fetched(headers))
		c, copyErr := wire.ParseCopy(moved((&wire.Copy{Job: j}).Record("retry")))
		if j.ID != "mail/3/41" || c.ID != j.ID || err != nil || copyErr != nil {
			t.Errorf("%q: the id is %q (%v) and then %q (%v)", headers, j.ID, err, c.ID, copyErr)
		}
	}
}

func TestAMalformedJobIsNamedAndCanBecomeALetter(t *testing.T) {
	for headers, want := range map[string]string{
		"shareq-at:tomorrow":                      `header shareq-at: "tomorrow" is not an RFC 3339 time`,
		"shareq-at:2030-01-02T15:04:05":           "with a zone",
		"shareq-deadline:0000-01-01T00:00:00Z":    "the year 0",
		"shareq-at:9999-12-31T23:59:59-10:00":     "the year 10000",
		"shareq-id:" + strings.Repeat("x", 256):   "header shareq-id: 256 bytes long",
		"shareq-kind:" + strings.Repeat("x", 256): "header shareq-kind: 256 bytes long",
		strings.Repeat("a:b\n", 257):              "257 headers",
		"a:" + strings.Repeat("x", 64<<10):        "headers are 65537 bytes",
	} {
		j, err := wire.ParseJob(fetched(headers))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %q", headers, err, want)
		}
		l, err := wire.ParseLetter(moved((&wire.Letter{Job: j, Rejected: j.Source}).Record("dlq")))
		if err != nil {
			t.Error(err)
		}
		same(t, j, l.Job)
	}
}

func TestAJobAtEveryLimitFitsItsLetterAndCopy(t *testing.T) {
	name, long := strings.Repeat("n", wire.MaxNameBytes), strings.Repeat("e", 1<<20)
	headers := "shareq-id:" + name + "\n" + strings.Repeat("a:\n", wire.MaxHeaders-2)
	r := fetched(headers + "b:" + long[:wire.MaxHeaderBytes-len("shareq-id")-len(name)-wire.MaxHeaders+1])
	r.Value = make([]byte, wire.MaxJobBytes-len(r.Key))
	j, err := wire.ParseJob(r)
	if err != nil {
		t.Fatal(err)
	}
	written := (&wire.Copy{Job: j, Error: long}).Record("retry")
	if _, err := wire.ParseCopy(written); err != nil {
		t.Errorf("the copy's own headers count against the limits: %v", err)
	}
	for _, r := range []*kgo.Record{written, (&wire.Letter{Job: j, Error: long}).Record("dlq")} {
		if size := len(show(r)); size > wire.MaxRecordBytes {
			t.Errorf("%s: %d bytes", r.Topic, size)
		}
	}
	r.Value = append(r.Value, 0)
	if _, err := wire.ParseJob(r); err == nil {
		t.Error("a job one byte over the limit was read")
	}
}

func TestFiftyFailuresDoNotGrowTheRecord(t *testing.T) {
	c := wire.Copy{Job: job(), Attempts: 10}
	var sizes []int
	for range 50 {
		c.Attempts, c.Error = c.Attempts+1, c.Error+strings.Repeat("e", 20_000)
		r := moved(c.Record("retry"))
		sizes = append(sizes, len(show(r)))
		var err error
		if c, err = wire.ParseCopy(r); err != nil {
			t.Fatal(err)
		}
	}
	if slices.Max(sizes) != sizes[0] || sizes[0] > 3000 || c.Attempts != 60 {
		t.Errorf("%d attempts, with the sizes %v", c.Attempts, sizes)
	}
	same(t, job(), c.Job)
}

func TestAJobsOwnHeadersAreNeverTakenForTheWorkers(t *testing.T) {
	j, _ := wire.ParseJob(fetched(sampleCopy + letterTrailer + "shareq-payload-at-source:true"))
	c, l := wire.Copy{Job: j}, wire.Letter{Job: j, Rejected: j.Source}
	reads(t, wire.ParseCopy, moved(c.Record("retry")), c)
	reads(t, wire.ParseLetter, moved(l.Record("dlq")), l)
}

func TestAForeignOrDamagedTrailerIsAnError(t *testing.T) {
	if c, err := wire.ParseCopy(fetched(sampleJob)); !errors.Is(err, wire.ErrNoMarker) || c.ID != "order-17" {
		t.Errorf("a job read as the copy %q with %v", c.ID, err)
	}
	if _, err := wire.ParseLetter(fetched(sampleCopy)); !errors.Is(err, wire.ErrNoMarker) {
		t.Errorf("a copy read as a letter with %v", err)
	}
	for _, c := range []struct{ old, damaged, want string }{
		{"shareq-copy:1", "shareq-copy:3", `version "3" is unknown`},
		{"attempts:2", "attempts:-1", `header shareq-attempts: "-1" is not a count`},
		{"attempts:2", "attempts:2147483648", "is not a count"},
		{"mail/3/41", "mail/3", "header shareq-source"},
		{"due:2030", "due:x", "header shareq-due"},
	} {
		got, err := wire.ParseCopy(fetched(strings.Replace(sampleCopy, c.old, c.damaged, 1)))
		if err == nil || !strings.Contains(err.Error(), c.want) || string(got.Value) != sampleValue {
			t.Errorf("%s: got %v and the value %q", c.damaged, err, got.Value)
		}
	}
}

func TestClipErrorKeepsWholeCharacters(t *testing.T) {
	same(t, "bad ? byte", wire.ClipError("bad \xff byte"))
	for shift := range 4 {
		got := wire.ClipError(strings.Repeat("a", shift) + strings.Repeat("😀", 1000))
		if !utf8.ValidString(got) || len(got) > 2048 || len(got) < 2040 || !strings.HasSuffix(got, "😀…") {
			t.Errorf("%d bytes, ending in %q", len(got), got[len(got)-8:])
		}
	}
}

func TestCheckTopicName(t *testing.T) {
	for name, legal := range map[string]bool{
		"a": true, "Mail.v2_x-y": true, "...": true, strings.Repeat("a", 249): true,
		"": false, ".": false, "..": false, "a b": false, "a/b": false, "mail\n": false, "é": false,
		strings.Repeat("a", 250): false, strings.Repeat("a", 1<<20): false,
	} {
		err := wire.CheckTopicName(name)
		if (err == nil) != legal || err != nil && len(err.Error()) > 200 {
			t.Errorf("%.20q: %.300v", name, err)
		}
	}
}

func TestACopyKeepsItsBirthAndHistory(t *testing.T) {
	c := wire.Copy{Job: job(), Birth: wire.BirthAt(fetched(""), "id"), History: `{"runs":1}`}
	record := moved(c.Record("retry"))
	if text := show(record); !strings.Contains(text, "shareq-birth:mail/3/41,id,1893596400250\nshareq-history:{\"runs\":1}\n") {
		t.Errorf("the copy is:\n%s", text)
	}
	reads(t, wire.ParseCopy, record, c)

	released, _ := wire.ParseCopy(moved(fetched(sampleCopy)))
	same(t, wire.BirthAt(fetched(""), ""), released.Born())
}
