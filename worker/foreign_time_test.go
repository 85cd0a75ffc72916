package worker_test

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestAJobWhoseTimesHaveOffsetsWithoutAColonRuns(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		r.Produce(&kgo.Record{Topic: r.cfg.Queue, Value: []byte("{}"), Headers: []kgo.RecordHeader{
			{Key: "shareq-kind", Value: []byte("step")},
			{Key: "shareq-id", Value: []byte("a")},
			{Key: "shareq-at", Value: time.Now().AppendFormat(nil, "2006-01-02T15:04:05-0700")},
			{Key: "shareq-deadline", Value: []byte("2999-05-06T10:30:00+0000")},
		}})
		var runs journal
		r.start(stepMux(runs.succeed))
		r.drain()
		r.noLetters()
		runs.want(t, []string{"a"}, 1)
	})
}
