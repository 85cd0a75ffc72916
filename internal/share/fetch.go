package share

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq/internal/admin"
)

const (
	recordLimit = 1 // the acquire mode that keeps to MaxRecords

	// The broker tracks acquired records in ranges of about this size.
	trackedBatch = 500
)

// fetch acquires records and delivers them, and returns how many. Verdicts ride along.
func (s *session) fetch(ctx context.Context, routed []partitionID, demand Demand) int {
	sentAt := s.now()
	lists, wait := s.prepare(routed, sentAt)
	req := s.fetchRequest(routed, lists)
	req.MaxWaitMillis, req.MinBytes, req.MaxBytes = int32(wait.Milliseconds()), 1, maxFetchBytes
	req.MaxRecords, req.BatchSize = int32(demand.Records), trackedBatch
	if !demand.Roughly {
		req.ShareAcquireMode = recordLimit
	}
	resp, err := req.RequestWith(ctx, s.broker)
	if resp == nil {
		resp = new(kmsg.ShareFetchResponse)
	}
	if !s.answered(err, resp.ErrorCode, resp.ErrorMessage) {
		return 0
	}
	s.named = routed
	s.learnLock(resp.AcquisitionLockTimeoutMillis)

	records, failure := s.receive(resp, lists, sentAt, demand.Roughly)
	s.resend(lists)
	s.emptyPolls++
	switch throttle := time.Duration(resp.ThrottleMillis) * time.Millisecond; {
	case len(records) > 0:
		s.emptyPolls, s.hurried = 0, false
		s.quota.passed(len(records))
		s.cfg.Deliver(records)
	case throttle > 0:
		s.fetchAfter = s.now() + s.quota.throttled(demand.Records, throttle)
		failure = errors.New("a quota empties the fetches, and each costs its jobs a delivery; raise this client's consumer_byte_rate")
	case failure != nil:
		s.fetchAfter = s.now() + errorPause
	}
	if failure != nil {
		s.trouble.set(s.explain(fmt.Errorf("broker %d: %w", s.node, failure)))
	} else if s.now() >= s.quietUntil {
		s.trouble.set(nil)
	}
	return len(records)
}

// prepare returns the verdicts that a fetch can carry, and how long it may park.
func (s *session) prepare(routed []partitionID, now time.Duration) (map[partitionID][]entry, time.Duration) {
	lists := map[partitionID][]entry{}
	carries := s.epoch > 0 && s.mail.settled.Swap(false) // an opening fetch may carry none
	holding, pinned, halving := false, false, false
	for id, l := range s.ledgers {
		var list []entry
		if carries {
			l.expire(now)
			list = l.fresh(math.MinInt64)
		}
		if len(list) > 0 && slices.Contains(routed, id) {
			lists[id], s.emptyPolls = list, 0
		} else if len(list) > 0 {
			s.mail.post(true)
		}
		holding, halving = holding || len(l.held) > 0, halving || len(l.parts) > 0
		pinned = pinned || len(list) < len(l.held) && l.span() >= int64(s.cfg.Window/2)
	}
	if carries {
		s.settledSince = 0
	}
	if halving || s.mail.urgent.Load() {
		return lists, 0
	}
	return lists, pollWait(s.emptyPolls, holding, pinned || s.hurried, s.lock)
}

func (s *session) fetchRequest(routed []partitionID, lists map[partitionID][]entry) *kmsg.ShareFetchRequest {
	req := kmsg.NewPtrShareFetchRequest()
	req.GroupID, req.MemberID, req.ShareSessionEpoch = &s.cfg.Group, &s.member, s.epoch
	for _, id := range routed { // all of one topic
		partition := kmsg.ShareFetchRequestTopicPartition{Partition: id.partition}
		for _, r := range coalesce(lists[id]) {
			partition.AcknowledgementBatches = append(partition.AcknowledgementBatches,
				kmsg.ShareFetchRequestTopicPartitionAcknowledgementBatch{FirstOffset: r.first, LastOffset: r.last, AcknowledgeTypes: []int8{int8(r.ack)}})
		}
		if req.Topics == nil {
			req.Topics = []kmsg.ShareFetchRequestTopic{{TopicID: id.topic}}
		}
		req.Topics[0].Partitions = append(req.Topics[0].Partitions, partition)
	}
	for _, id := range s.named { // all of one topic too, perhaps an earlier one
		if slices.Contains(routed, id) {
			continue
		}
		if req.ForgottenTopicsData == nil {
			req.ForgottenTopicsData = []kmsg.ShareFetchRequestForgottenTopicsData{{TopicID: id.topic}}
		}
		req.ForgottenTopicsData[0].Partitions = append(req.ForgottenTopicsData[0].Partitions, id.partition)
	}
	return req
}

// receive enters a response in the ledgers, and removes each list that it answers.
func (s *session) receive(resp *kmsg.ShareFetchResponse, lists map[partitionID][]entry, sentAt time.Duration, roughly bool) (records []*Record, failure error) {
	for _, topic := range resp.Topics {
		for _, answer := range topic.Partitions {
			id := partitionID{topic.TopicID, answer.Partition}
			l := s.ledgerOf(id)
			if list, ok := lists[id]; ok {
				s.conclude(l, list, sentAt, admin.ResponseError(answer.AcknowledgeErrorCode, answer.AcknowledgeErrorMessage))
				delete(lists, id)
			}
			if err := admin.ResponseError(answer.ErrorCode, answer.ErrorMessage); err != nil {
				failure = fmt.Errorf("partition %d: %w", answer.Partition, err)
				s.staleRoutes.send()
			}
			if len(answer.AcquiredRecords) == 0 {
				continue
			}
			d := decoder{topic: s.cfg.Topic, partition: answer.Partition, decompressor: s.decompressor, cache: &l.batches}
			acquired := d.decode(answer.Records, answer.AcquiredRecords)
			records = slices.Grow(records, len(acquired))
			for _, r := range acquired {
				r.ledger, r.patient = l, roughly && !r.inRange
				r.lock(sentAt, s.lock)
				if r.Record != nil {
					records = append(records, r)
				} else {
					s.mail.post(false)
				}
			}
			l.add(acquired)
		}
	}
	return records, failure
}
