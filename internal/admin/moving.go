package admin

import (
	"context"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/topology"
	"github.com/shareq-go/shareq/internal/wait/waitlog"
	"github.com/shareq-go/shareq/internal/wire"
)

// EachMovingJob shows visit every job that is in the worker's own topics all through the call,
// however it moves meanwhile. It shows some more than once, and some that have ended. What can be
// read of a malformed job is shown.
//
// A job moves by way of the retry topic, all of which is read from before the first look to
// after the last. Only a lease leads straight to a timer or a gate, so those are read after the leases.
func EachMovingJob(ctx context.Context, client *kgo.Client, of topology.Set, visit func(*wire.Copy)) error {
	before, err := ReadProgress(ctx, client, of.Retry, of.Retry)
	if err != nil {
		return err
	}
	visitRecord := func(record *kgo.Record) {
		job, _ := wire.ParseCopy(record)
		visit(&job)
	}
	for range 2 {
		for entry, err := range waitlog.Timers(ctx, client, of.Timers) {
			if err != nil {
				return err
			}
			visitRecord(entry.Record)
		}
	}
	if _, err := CheckTopic(ctx, client, of.Gates, kmsg.ACLOperationRead); !Missing(err) { // or else no job uses them
		for entry, err := range waitlog.Entries(ctx, client, of.Gates) {
			if err != nil {
				return err
			}
			visit(&entry.Job)
		}
	}
	spans, err := kafkalog.Spans(ctx, client, of.Retry)
	if err != nil {
		return err
	}
	for i, span := range spans {
		if i < len(before) {
			span.Start = max(span.Start, before[i].Unfinished().Start)
		}
		for record, err := range kafkalog.Read(ctx, client, of.Retry, span) {
			if err != nil {
				return err
			}
			visitRecord(record)
		}
	}
	return nil
}
