package share

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq/internal/admin"
)

// acknowledge sends acknowledgements and renewals in a request of their own.
func (s *session) acknowledge(ctx context.Context) {
	s.cfg.Scheduler.withdraw(s.account, false)
	if s.mail.urgent.Swap(false) {
		s.hurried, s.emptyPolls = true, 0
	}
	s.mail.settled.Store(false)
	s.settledSince = 0
	for _, t := range s.tables {
		t.expire(s.now())
	}
	if !s.holding() || (s.epoch == 0 && !s.fetchNothing(ctx)) {
		return
	}

	sentAt := s.now()
	lists := map[partitionID][]entry{}
	for id, t := range s.tables {
		if len(t.parts) > 0 || t.writeFailed {
			s.mail.post(false) // a part or renewals may take the turn of fresh acknowledgements
		}
		// Locks that would soon be due go along.
		if list := t.next(sentAt - renewInterval(s.lock)/2); len(list) > 0 {
			lists[id] = list
		}
	}
	if len(lists) == 0 {
		return
	}
	resp, err := s.acknowledgeRequest(lists).RequestWith(ctx, s.broker)
	if resp == nil {
		resp = new(kmsg.ShareAcknowledgeResponse)
	}
	if !s.answered(err, resp.ErrorCode, resp.ErrorMessage) {
		return
	}
	s.learnLock(resp.AcquisitionLockTimeoutMillis)
	for _, topic := range resp.Topics {
		for _, answer := range topic.Partitions {
			id := partitionID{topic.TopicID, answer.Partition}
			if list, ok := lists[id]; ok {
				s.conclude(s.tables[id], list, sentAt, admin.ResponseError(answer.ErrorCode, answer.ErrorMessage))
				delete(lists, id)
			}
		}
	}
	s.resend(lists)
}

// resend queues again the lists that a response did not mention.
func (s *session) resend(unanswered map[partitionID][]entry) {
	if len(unanswered) > 0 {
		s.quietUntil = s.now() + errorPause
		s.mail.post(false)
	}
}

func (s *session) acknowledgeRequest(lists map[partitionID][]entry) *kmsg.ShareAcknowledgeRequest {
	req := kmsg.NewPtrShareAcknowledgeRequest()
	req.GroupID, req.MemberID, req.ShareSessionEpoch = &s.cfg.Group, &s.member, s.epoch
	for id, list := range lists {
		partition := kmsg.ShareAcknowledgeRequestTopicPartition{Partition: id.partition}
		for _, r := range coalesce(list) {
			req.IsRenewAck = req.IsRenewAck || r.ack == Renew
			partition.AcknowledgementBatches = append(partition.AcknowledgementBatches,
				kmsg.ShareAcknowledgeRequestTopicPartitionAcknowledgementBatch{FirstOffset: r.first, LastOffset: r.last, AcknowledgeTypes: []int8{int8(r.ack)}})
		}
		i := slices.IndexFunc(req.Topics, func(t kmsg.ShareAcknowledgeRequestTopic) bool { return t.TopicID == id.topic })
		if i < 0 {
			i, req.Topics = len(req.Topics), append(req.Topics, kmsg.ShareAcknowledgeRequestTopic{TopicID: id.topic})
		}
		req.Topics[i].Partitions = append(req.Topics[i].Partitions, partition)
	}
	return req
}

// fetchNothing leaves the session open and without partitions. Only a fetch can
// open one, and the member's locks outlast the session before.
func (s *session) fetchNothing(ctx context.Context) bool {
	resp, err := s.fetchRequest(nil, nil).RequestWith(ctx, s.broker)
	if resp == nil {
		resp = new(kmsg.ShareFetchResponse)
	}
	return s.answered(err, resp.ErrorCode, resp.ErrorMessage)
}

func (s *session) learnLock(millis int32) {
	if millis > 0 {
		s.lock = time.Duration(millis) * time.Millisecond
	}
}
