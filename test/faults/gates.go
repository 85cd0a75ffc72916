package main

import (
	"context"
	"errors"

	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/kafkalog"
)

// createGates makes a topic that is compacted again and again. With a lower dirty ratio, the
// cleaner would spend a long trial rewriting its tombstones, and starve the brokers.
func (t *trial) createGates(ctx context.Context) error {
	settings := t.names.GatesTopic().Settings
	settings["segment.ms"], settings["min.compaction.lag.ms"], settings["min.cleanable.dirty.ratio"] = "2000", "0", "0.3"
	return admin.CreateTopic(ctx, t.cluster.client, t.names.Gates, firstPartitions, settings)
}

// checkCompacted guards against a trial in which no owner could have met a compacted log. It looks for any
// missing offset, since the first record may be one that nothing replaces, such as an owner's probe.
func (t *trial) checkCompacted(ctx context.Context) error {
	next := map[int32]int64{}
	for record, err := range kafkalog.Topic(ctx, t.cluster.client, t.names.Gates) {
		if err != nil || record.Offset > next[record.Partition] {
			return err
		}
		next[record.Partition]++
	}
	return errors.New("the gates' topic has not been compacted")
}
