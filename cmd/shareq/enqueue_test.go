package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/internal/wire"
)

// jobs describes what the queue holds, one job to a line.
func (s site) jobs() (jobs []string) {
	for _, record := range s.kafka.Records(s.queue) {
		text := fmt.Sprintf("%s %s", record.Key, record.Value)
		for _, h := range record.Headers {
			text += fmt.Sprintf(" %s=%s", h.Key, h.Value)
		}
		jobs = append(jobs, text)
	}
	return jobs
}

func TestEnqueueOne(t *testing.T) {
	s := newSite(t)
	before := time.Now()
	s.expect(0, `{"id":"seven"}`, "enqueue", "--queue", s.queue, "k", " [1, 2] ", "--id=seven", "--key=7", "-H", "a=b=c", "--delay", "1d 2h", "--json")
	job, err := wire.ParseJob(s.kafka.Records(s.queue)[0])
	must(t, err)
	if want := "7 [1, 2] shareq-kind=k shareq-id=seven a=b=c shareq-at="; !strings.HasPrefix(s.jobs()[0], want) {
		t.Errorf("the job is %q", s.jobs()[0])
	}
	if delay := 26 * time.Hour; job.Due.Before(before.Add(delay)) || job.Due.After(time.Now().Add(delay)) {
		t.Errorf("the job is due at %v", job.Due)
	}
	s.expect(2, "single quotes", "enqueue", s.queue, "k", "{to:ada}")
	s.expect(2, "the kind is missing", "enqueue", s.queue, "{}")
	s.expect(2, "reserved", "enqueue", s.queue, "k", "-H", "shareq-id=1")
	s.expect(2, "longer than 255", "enqueue", s.queue, strings.Repeat("k", 256))
	s.expect(1, "shareq setup", "enqueue", kafkatest.Name(), "k")
	if got := s.jobs(); len(got) != 1 {
		t.Errorf("the queue holds %q", got)
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	s := newSite(t)
	const clean = `{"kind":"a","id":"one","args":{"n":9007199254740993},"headers":{"tenant":7}}
{"Kind":"b","ID":9007199254740993,"key":"ké","at":"2030-01-02 16:04:05+01:00","delay":null}
`
	jobs := []string{
		`one {"n":9007199254740993} shareq-kind=a shareq-id=one tenant=7`,
		`ké {} shareq-kind=b shareq-id=9007199254740993 shareq-at=2030-01-02T15:04:05Z`,
	}
	var want []string
	for name, text := range map[string]string{
		"clean":            clean,
		"CRLF":             strings.ReplaceAll(clean, "\n", "\r\n"),
		"byte-order mark":  "\ufeff" + clean,
		"blank lines":      "\n" + strings.ReplaceAll(clean, "\n", " \n\n\t\n"),
		"no final newline": strings.TrimSpace(clean),
	} {
		file := filepath.Join(t.TempDir(), "jobs.jsonl")
		must(t, os.WriteFile(file, []byte(text), 0o600))
		s.expect(0, "Enqueued 2 jobs.", "enqueue", s.queue, "--file", file)
		s.typing(text).expect(0, "Enqueued 2 jobs.", "enqueue", s.queue, "--file", "-")
		want = append(append(want, jobs...), jobs...)
		if diff := cmp.Diff(want, s.jobs()); diff != "" {
			t.Fatalf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestBadLineEnqueuesNothing(t *testing.T) {
	s := newSite(t)
	for bad, message := range map[string]string{
		`{"kind":"a"`:                "line 3: not one whole JSON value",
		`{"kind":"a"} {"kind":"a"}`:  "line 3: not one whole JSON value",
		`{"kind":"a","arg":{}}`:      `line 3: unknown field "arg"`,
		`{"kind":"a","KIND":"b"}`:    `line 3: field "kind" is there twice`,
		`{"kind":"a","kind":"b"}`:    `line 3: field "kind" is there twice`,
		`{"args":{}}`:                "line 3: no kind",
		`[1]`:                        "line 3: not an object",
		`{"kind":"a","delay":90}`:    `line 3: field "delay"`,
		`{"kind":"a","at":"1/2/30"}`: `line 3: field "at"`,
		"{\"kind\":\"caf\xe9\"}":     "line 3: not UTF-8",
		`{"kind":"a","id":{"no":1}}`: `line 3: field "id"`,
		strings.Repeat("x", 18<<20):  "line 3 is longer than",
		`{"kind":"a","args":"` + strings.Repeat("x", 2<<20) + `"}`: "line 3: the job is too large",
	} {
		got := s.typing("{\"kind\":\"a\"}\n\n"+bad+"\n{\"kind\":\"a\"}\n").expect(1, message, "enqueue", s.queue, "-f", "-")
		if !strings.Contains(got.stderr, "Nothing was enqueued.") {
			t.Errorf("for %.40s it printed %s", bad, got.stderr)
		}
	}
	s.typing("[\n{},\n{}\n]").expect(1, "jq -c", "enqueue", s.queue, "a", "-f", "-")
	s.typing(`{"kind":"a","args":{}}`).expect(1, "line 1: a whole job", "enqueue", s.queue, "a", "-f", "-")
	if got := s.jobs(); len(got) > 0 {
		t.Errorf("the queue holds %.200q", got)
	}
}

func TestFailureMidwayAccountsForEachLine(t *testing.T) {
	t.Parallel()
	s := siteOn(t, kafkatest.StartFake(t))
	refusing := false // for good, since the sequence starts again after a refusal
	s.kafka.Fake.Fault(kfake.Fault{
		Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.TopicAuthorizationFailed, Count: -1,
		When: func(req kmsg.Request) bool {
			var batch kmsg.RecordBatch
			err := batch.ReadFrom(req.(*kmsg.ProduceRequest).Topics[0].Partitions[0].Records)
			refusing = refusing || err != nil || batch.FirstSequence >= 2000
			return refusing
		},
	})
	got := s.typing(strings.Repeat("{}\n", 5000)).expect(1, "TOPIC_AUTHORIZATION_FAILED", "enqueue", s.queue, "k", "-f", "-")
	const want = `Enqueued 2000 of 5000 jobs: all lines but those below.
Refused, not enqueued: lines 2001-4000.
Not sent: line 4001 and all after it.
`
	if held := len(s.jobs()); got.stdout != want || held != 2000 {
		t.Errorf("the queue holds %d jobs, and the command printed:\n%s", held, got.stdout)
	}
}
