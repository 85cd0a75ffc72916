package backlog

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/idle"
	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/topology"
	"github.com/shareq-go/shareq/worker/internal/claim"
)

// SlowJob is the age from which the log's end counts for a job, and not only what its worker has fetched.
const SlowJob = time.Second

// LogEnds serves a worker that fetches too little to see how far others have come.
type LogEnds struct {
	client *kgo.Client
	names  topology.Set
	wanted idle.Signal
	ends   atomic.Pointer[map[partition]int64]
}

// NewLogEnds returns ends that are read only while they are run and asked for.
func NewLogEnds(client *kgo.Client, names topology.Set) *LogEnds {
	return &LogEnds{client: client, names: names, wanted: idle.NewSignal()}
}

// Behind returns how many offsets a job's partition has come past it, or may soon.
func (l *LogEnds) Behind(c *claim.Claim, age time.Duration) int64 {
	behind := c.Lock().Behind()
	if age < SlowJob {
		return behind
	}
	l.wanted.Send()
	if ends := l.ends.Load(); ends != nil {
		at := c.Lock().Position()
		behind = max(behind, (*ends)[partition{Topic: at.Topic, Number: at.Partition}]-at.Offset)
	}
	return behind
}

// Run reads the ends until ctx ends.
func (l *LogEnds) Run(ctx context.Context) {
	for l.wanted.Await(ctx) {
		ends := map[partition]int64{}
		for _, group := range l.names.ShareGroups() {
			spans, _ := kafkalog.Spans(ctx, l.client, group.Topic) // without them, a lease comes by age
			for _, span := range spans {
				ends[partition{Topic: group.Topic, Number: span.Partition}] = span.End
			}
		}
		l.ends.Store(&ends)
		idle.Sleep(ctx, SlowJob)
	}
}
