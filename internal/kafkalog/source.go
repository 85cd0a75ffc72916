package kafkalog

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/wire"
)

// TopicID returns the id of the topic that a position is in, as the client last saw it.
func TopicID(ctx context.Context, client *kgo.Client, of wire.Position) (string, error) {
	leaders, err := findLeaders(ctx, client, of.Topic, anyRecent)
	if err != nil {
		return "", fmt.Errorf("look up topic %q: %w", of.Topic, err)
	}
	return wire.FormatTopicID(leaders[0].TopicID), nil
}

// Describe returns a topic's id and the number of its partitions, as they are now.
func Describe(ctx context.Context, client *kgo.Client, topic string) (id string, partitions int, err error) {
	leaders, err := findLeaders(ctx, client, topic, fresh)
	if err != nil {
		return "", 0, fmt.Errorf("look up topic %q: %w", topic, err)
	}
	return wire.FormatTopicID(leaders[0].TopicID), len(leaders), nil
}

// IsSource reports whether the record that was just read at a job's source is that
// job. A recreated topic has another there.
func IsSource(ctx context.Context, client *kgo.Client, record *kgo.Record, of wire.Job) (bool, error) {
	if found, _ := wire.ParseJob(record); found.ID != of.ID {
		return false, nil
	}
	switch {
	case of.ID != of.Source.String():
		return true, nil
	case of.TopicID == "": // format version 1 does not have it
		return of.EnqueuedAt.IsZero() || of.EnqueuedAt.Equal(record.Timestamp), nil
	}
	id, err := TopicID(ctx, client, of.Source)
	return id == of.TopicID, err
}
