package wire

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"
)

// parseHeaders reads a job whose headers are written as name=value, with bars between.
func parseHeaders(text string) (Job, error) {
	record := new(kgo.Record)
	for pair := range strings.SplitSeq(text, "|") {
		name, value, _ := strings.Cut(pair, "=")
		record.Headers = append(record.Headers, header(name, value))
	}
	return ParseJob(record)
}

func TestABatchsHeadersAsOtherProducersWriteThem(t *testing.T) {
	for text, want := range map[string]*BatchRole{
		" Shareq-Batch = b |SHAREQ-BATCH-INDEX= 07\r\n":          {Batch: Batch{ID: "b"}, Index: 7, Size: -1},
		"shareq-batch=b|shareq-batch-index=|shareq-batch-size=0": {Batch: Batch{ID: "b"}, Index: -1},
		"shareq-batch= |shareq-then= ":                           nil,
	} {
		job, err := parseHeaders(text)
		if diff := cmp.Diff(want, job.Batch); diff != "" || err != nil || job.Chained {
			t.Errorf("%q: %v (-want +got):\n%s", text, err, diff)
		}
	}
	for text, want := range map[string]string{
		"shareq-batch=b":       "either",
		"shareq-batch-index=1": "either",
		"shareq-batch=b|shareq-batch-index=1|shareq-batch-size=2": "either",
		"shareq-batch=b|shareq-batch-index=-1":                    "whole number",
		"shareq-batch=b|shareq-batch-size=10000001":               "whole number",
		"shareq-then=secret":                                      "not the JSON",
		"shareq-then={}":                                          "no shareq-id",
	} {
		if job, err := parseHeaders(text); err == nil || !strings.Contains(err.Error(), want) || job.Batch != nil || job.Chained {
			t.Errorf("%q gives %v, want %q", text, err, want)
		}
	}
}

func TestLinksOfOneMomentAndIDStillDiffer(t *testing.T) {
	link := LinkHeader(&kgo.Record{Headers: []kgo.RecordHeader{header(HeaderID, "same")}}, 0)
	job, _ := ParseJob(&kgo.Record{Topic: "mail", Headers: []kgo.RecordHeader{link, link}})
	now := time.UnixMilli(1e12)
	first, err := ParseCopy((&Copy{Job: job}).NextLink(now).Record("retry"))
	if second := first.NextLink(now); err != nil || !first.ReadyAt.Equal(now) || !second.ReadyAt.After(now) || second.Chained {
		t.Errorf("the links are ready at %v and %v: %v", first.ReadyAt, second.ReadyAt, err)
	}
}
