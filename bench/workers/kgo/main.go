// Command kgo is franz-go's share consumer. It waits for each poll's jobs, because the next poll accepts them.
package main

import (
	"context"
	"encoding/json"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	gojson "github.com/goccy/go-json"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/bench/internal/job"
	"github.com/shareq-go/shareq/bench/internal/probe"
)

func main() {
	p, ctx := probe.New(), context.Background()
	client, err := kgo.NewClient(
		kgo.SeedBrokers(strings.Split(p.Address, ",")...), kgo.ConsumeTopics(p.Topic), kgo.ShareGroup(p.Group),
		kgo.ShareMaxRecords(int32(p.PollRecords)),
		kgo.FetchMaxWait(10*time.Millisecond), // acknowledgements queue behind a parked fetch
		kgo.ShareAckCallback(func(_ *kgo.Client, results kgo.ShareAckResults) {
			for _, result := range results {
				probe.Check(result.Err)
			}
		}),
	)
	probe.Check(err)

	var confirmed atomic.Int64
	accepted := make(chan int, 1<<16)
	go func() { // apart from the polls, so that counting costs them no round trip
		for jobs := range accepted {
			probe.Check(client.FlushAcks(ctx))
			confirmed.Add(int64(jobs))
		}
	}()
	go func() {
		for {
			fetches := client.PollFetches(ctx)
			probe.Check(fetches.Err())
			records := fetches.Records()
			workAll(p, records)
			client.MarkAcks(kgo.AckAccept)
			accepted <- len(records)
		}
	}()
	p.Serve(confirmed.Load)
}

func workAll(p *probe.Probe, records []*kgo.Record) {
	unmarshal := json.Unmarshal
	if p.FastJSON {
		unmarshal = gojson.Unmarshal
	}
	var taken atomic.Int64
	var slots sync.WaitGroup
	for range min(p.Slots, len(records)) {
		slots.Go(func() {
			for n := taken.Add(1); n <= int64(len(records)); n = taken.Add(1) {
				var args job.Args
				probe.Check(unmarshal(records[n-1].Value, &args))
				p.Work(args)
			}
		})
	}
	slots.Wait()
}
