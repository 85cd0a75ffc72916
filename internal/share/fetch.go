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

// fetch acquires records and delivers them. Acknowledgements ride along.
func (s *session) fetch(ctx context.Context, chosen routes, demand Demand, wide bool) received {
	sentAt := s.now()
	lists, wait := s.prepare(chosen, sentAt)
	if !wide && s.scope.wideFull {
		wait = 0 // work is waiting in other partitions
	}
	if demand.prompt {
		wait = min(wait, promptWait)
	}
	req := s.fetchRequest(chosen, lists)
	req.MaxWaitMillis, req.MinBytes, req.MaxBytes = int32(wait.Milliseconds()), 1, int32(demand.Bytes)
	req.MaxRecords, req.BatchSize = int32(demand.Records), trackedBatch
	if !demand.Roughly {
		req.ShareAcquireMode = recordLimit
	}
	resp, err := req.RequestWith(ctx, s.broker)
	if resp == nil {
		resp = new(kmsg.ShareFetchResponse)
	}
	if !s.answered(err, resp.ErrorCode, resp.ErrorMessage) {
		if refusal := admin.ResponseError(resp.ErrorCode, resp.ErrorMessage); wide && mayBeRefusal(refusal) {
			s.noteWideFetch(refusal)
			s.trouble.set(nil) // a narrow fetch shows whether there is any
		}
		return received{}
	}
	s.named = chosen
	s.learnLock(resp.AcquisitionLockTimeoutMillis)

	got := s.receive(resp, lists, sentAt, demand.Roughly)
	s.resend(lists)
	if wide {
		s.noteWideFetch(got.othersFailure)
	}
	s.emptyPolls++
	switch throttle := time.Duration(resp.ThrottleMillis) * time.Millisecond; {
	case got.records > 0:
		s.emptyPolls, s.hurried = 0, false
		s.quota.passed(got.records)
		for i := range got.batches {
			got.batches[i].Expiring, got.batches[i].Slotless = demand.expiring, s.cfg.Slotless
		}
		s.cfg.Deliver(got.batches)
	case throttle > 0:
		s.fetchAfter = s.now() + s.quota.throttled(demand.Records, throttle)
		got.failure = errors.New("a quota empties the fetches, and each costs its jobs a delivery; raise this client's consumer_byte_rate or request_percentage, whichever it has")
	case got.failure != nil, got.othersFailure != nil && !wide:
		s.fetchAfter = s.now() + errorPause
	}
	if got.failure != nil {
		s.trouble.set(s.explain(fmt.Errorf("broker %d: %w", s.node, got.failure)))
	} else if s.now() >= s.quietUntil {
		s.trouble.set(nil)
	}
	return got
}

// prepare returns the acknowledgements that a fetch can carry, and how long it may park.
func (s *session) prepare(chosen routes, now time.Duration) (map[partitionID][]entry, time.Duration) {
	lists := map[partitionID][]entry{}
	carries := s.epoch > 0 && s.mail.settled.Swap(false) // an opening fetch may carry none
	holding, pinned, halving := false, false, false
	for id, t := range s.tables {
		var list []entry
		if carries {
			t.expire(now)
			list = t.fresh(math.MinInt64)
		}
		if _, named := chosen[id]; named && len(list) > 0 {
			lists[id], s.emptyPolls = list, 0
		} else if len(list) > 0 {
			s.mail.post(true)
		}
		holding = holding || len(t.held) > 0
		halving = halving || len(t.parts) > 0
		pinned = pinned || (len(list) < len(t.held) && t.span() >= int64(s.cfg.Window/2))
	}
	if carries {
		s.settledSince = 0
	}
	if halving || s.mail.urgent.Load() {
		return lists, 0
	}
	return lists, pollWait(s.emptyPolls, holding, pinned || s.hurried, s.lock)
}

func (s *session) fetchRequest(chosen routes, lists map[partitionID][]entry) *kmsg.ShareFetchRequest {
	req := kmsg.NewPtrShareFetchRequest()
	req.GroupID, req.MemberID, req.ShareSessionEpoch = &s.cfg.Group, &s.member, s.epoch
	for id := range chosen { // all of one topic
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
	for id := range s.named { // all of one topic too, perhaps an earlier one
		if _, stays := chosen[id]; stays {
			continue
		}
		if req.ForgottenTopicsData == nil {
			req.ForgottenTopicsData = []kmsg.ShareFetchRequestForgottenTopicsData{{TopicID: id.topic}}
		}
		req.ForgottenTopicsData[0].Partitions = append(req.ForgottenTopicsData[0].Partitions, id.partition)
	}
	return req
}

// received is the content of one response.
type received struct {
	batches []Batch
	records int

	// lastLate has, for each partition with records, whether the last of them is late.
	lastLate map[partitionID]bool

	failure       error // in one of the member's own partitions
	othersFailure error
}

// receive enters a response in the lock tables, and removes each list that it answers.
func (s *session) receive(resp *kmsg.ShareFetchResponse, lists map[partitionID][]entry, sentAt time.Duration, roughly bool) received {
	got := received{lastLate: map[partitionID]bool{}}
	responseBytes := 0
	for _, topic := range resp.Topics {
		for _, answer := range topic.Partitions {
			id := partitionID{topic.TopicID, answer.Partition}
			responseBytes += len(answer.Records)
			if list, ok := lists[id]; ok {
				s.conclude(s.tableOf(id), list, sentAt, admin.ResponseError(answer.AcknowledgeErrorCode, answer.AcknowledgeErrorMessage))
				delete(lists, id)
			}
			if err := admin.ResponseError(answer.ErrorCode, answer.ErrorMessage); err != nil {
				err = fmt.Errorf("partition %d: %w", answer.Partition, err)
				if s.named[id] {
					got.failure = err
				} else {
					got.othersFailure = err
				}
				s.staleRoutes.Send()
			}
			if len(answer.AcquiredRecords) == 0 {
				continue
			}
			split := splitter{table: s.tableOf(id), decompressor: s.decompressor, late: s.cfg.Late}
			split.split(answer.Records, answer.AcquiredRecords)
			for _, l := range split.locks {
				l.settleWhole = roughly && !l.inRange
				l.extend(sentAt, s.lock)
				if l.hasRecord() {
					got.records++
				} else {
					s.mail.post(false)
				}
			}
			got.lastLate[id] = s.cfg.Late(int(answer.AcquiredRecords[len(answer.AcquiredRecords)-1].DeliveryCount))
			split.table.add(split.locks)
			got.batches = append(got.batches, split.batches...)
		}
	}
	for i, b := range slices.Backward(got.batches) {
		if !b.Late {
			got.batches[i].Bytes = responseBytes
			break
		}
	}
	return got
}
