package wire

import (
	"cmp"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestATagMatchesEveryIDThatItsJobAnswersTo(t *testing.T) {
	withID := func(id string) *kgo.Record { return &kgo.Record{Headers: []kgo.RecordHeader{header(HeaderID, id)}} }
	chain := withID("first")
	chain.Headers = append(chain.Headers, LinkHeader(withID("second"), 0), LinkHeader(withID("third"), 0))
	copyOf := func(record *kgo.Record) *Copy {
		job, _ := ParseJob(record)
		return &Copy{Job: job}
	}
	for name, job := range map[string]*Copy{
		"plain":         copyOf(withID("a")),
		"typed by hand": copyOf(&kgo.Record{Headers: []kgo.RecordHeader{header(" Shareq-ID", " a ")}}),
		"without an id": copyOf(&kgo.Record{Topic: "mail", Offset: 7}),
		"a first link":  copyOf(chain),
		"a later link":  copyOf(chain).NextLink(time.Now()),
	} {
		record := job.Record("")
		parsed, _ := ParseCopy(record)
		summary := (&Fields{Rest: AppendRecord(nil, record)}).Peek()
		tag, hasVerdict := summary.Tag, summary.HasVerdict
		for id, want := range map[string]bool{parsed.ID: true, cmp.Or(parsed.ChainID, parsed.ID): true, "another": false} {
			var ids IDSet
			if ids.Add(id); ids.MayHave(tag) != want || tag.HasLinks() != parsed.Chained || hasVerdict {
				t.Errorf("%s: the tag %x matches %q: %t", name, tag, id, !want)
			}
		}
	}
}
