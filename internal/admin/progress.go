package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/topology"
)

// Progress is how far a share group has come in one partition.
type Progress struct {
	kafkalog.Span
	Group     string
	TopicID   [16]byte
	Unsettled int64 // the group's start as of the write before last, or -1 if it has none here
	Lag       int64 // as the broker gives it: -1 until the first acknowledgement
	Ordered   bool  // the figures are those of the gates' owners, and exact
}

// Started reports whether the group has a start in the partition.
func (p Progress) Started() bool { return p.Unsettled >= 0 }

// Backlog is the records that are waiting or running. Where the broker does not
// know, it is all that the group has yet to pass.
func (p Progress) Backlog() int64 {
	ahead := max(p.End-max(p.Start, p.Unsettled), 0)
	if p.Lag < 0 {
		return ahead
	}
	return min(p.Lag, ahead)
}

// Unfinished is the offsets among which the backlog lies.
func (p Progress) Unfinished() kafkalog.Span {
	span := kafkalog.Span{Partition: p.Partition, Start: max(p.Start, p.Unsettled), End: p.End}
	if p.Backlog() == 0 {
		span.Start = span.End
	}
	return span
}

// SettledAhead is how many offsets are done, from Unsettled on.
func (p Progress) SettledAhead() int64 {
	if !p.Started() || p.Lag < 0 {
		return 0
	}
	return max(p.End-p.Unsettled-p.Lag, 0)
}

// Deleted is how many unfinished records retention has removed, at least.
func (p Progress) Deleted() int64 {
	if !p.Started() {
		return 0
	}
	return max(p.Start-p.Unsettled-p.SettledAhead(), 0)
}

// ReadProgress returns a group's progress in each partition of a topic. Of an ordered queue,
// that is how far its jobs have been moved to their gates.
func ReadProgress(ctx context.Context, client *kgo.Client, group, topic string) ([]Progress, error) {
	progress, err := readShareProgress(ctx, client, group, topic)
	if err != nil || hasAdvanced(progress) || !topology.MayBeOrdered(topic, group) {
		return progress, err
	}
	moved, err := readMoved(ctx, client, topology.For(topic, group))
	if err != nil || len(moved) == 0 {
		return progress, err
	}
	for i, p := range progress {
		next := moved[p.Partition] // 0 in a partition that was just added
		progress[i].Unsettled, progress[i].Lag, progress[i].Ordered = next, max(p.End-next, 0), true
	}
	return progress, nil
}

// hasAdvanced reports whether a group has finished a job that its topic still has.
func hasAdvanced(progress []Progress) bool {
	return slices.ContainsFunc(progress, func(p Progress) bool { return p.Frontier() > p.Start })
}

func readShareProgress(ctx context.Context, client *kgo.Client, group, topic string) ([]Progress, error) {
	spans, err := kafkalog.Spans(ctx, client, topic)
	if err != nil {
		return nil, err
	}
	progress := make([]Progress, len(spans))
	byPartition := map[int32]*Progress{}
	asked := kmsg.DescribeShareGroupOffsetsRequestGroupTopic{Topic: topic}
	for i, span := range spans {
		progress[i] = Progress{Span: span, Group: group, Unsettled: -1, Lag: -1}
		byPartition[span.Partition] = &progress[i]
		asked.Partitions = append(asked.Partitions, span.Partition)
	}
	req := kmsg.NewPtrDescribeShareGroupOffsetsRequest()
	req.Groups = []kmsg.DescribeShareGroupOffsetsRequestGroup{{GroupID: group, Topics: []kmsg.DescribeShareGroupOffsetsRequestGroupTopic{asked}}}
	err = AwaitCoordinator(ctx, func() error {
		resp, err := req.RequestWith(ctx, client)
		if err != nil {
			return err
		}
		return fillProgress(byPartition, resp)
	})
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return nil, fmt.Errorf("describe the offsets of group %q: %w", group, err)
	}
	return progress, nil
}

func fillProgress(byPartition map[int32]*Progress, resp *kmsg.DescribeShareGroupOffsetsResponse) error {
	for _, group := range resp.Groups {
		if err := ResponseError(group.ErrorCode, group.ErrorMessage); err != nil {
			return err
		}
		for _, topic := range group.Topics {
			for _, answer := range topic.Partitions {
				if err := ResponseError(answer.ErrorCode, answer.ErrorMessage); err != nil {
					return err
				}
				if p, ok := byPartition[answer.Partition]; ok {
					p.Unsettled, p.Lag = answer.StartOffset, answer.Lag
					p.TopicID = topic.TopicID
				}
			}
		}
	}
	return nil
}
