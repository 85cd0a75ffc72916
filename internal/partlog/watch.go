package partlog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/idle"
	"github.com/shareq-go/shareq/internal/kafkalog"
)

const (
	// watchInterval is how long new partitions, or a deleted target, may go unnoticed.
	watchInterval = 5 * time.Second

	// deletedAfter is how long a topic must be unknown to count as deleted. One that
	// was just created is unknown to some brokers for a moment.
	deletedAfter = 15 * time.Second
)

// watchedTopic is what the metadata has shown of a topic.
type watchedTopic struct {
	name         string
	id           [16]byte  // the first that was seen
	recreated    bool      // another id was seen
	unknownSince time.Time // zero unless the last answer did not know the topic
}

// observe takes in an answer about the topic, and returns the answer's error.
func (t *watchedTopic) observe(answer kmsg.MetadataResponseTopic) error {
	err := kerr.ErrorForCode(answer.ErrorCode)
	if !errors.Is(err, kerr.UnknownTopicOrPartition) {
		t.unknownSince = time.Time{}
	} else if t.unknownSince.IsZero() {
		t.unknownSince = time.Now()
	}
	if err != nil {
		return fmt.Errorf("look up topic %q: %w", t.name, err)
	}
	t.id = cmp.Or(t.id, answer.TopicID)
	if t.id != answer.TopicID {
		t.recreated = true
	}
	return nil
}

// needsRestart returns an error if the topic is deleted or recreated. kgo never
// writes to a recreated topic, and only a worker's start creates and prepares one.
func (t *watchedTopic) needsRestart() error {
	switch {
	case t.recreated:
		return fmt.Errorf("topic %q was deleted and recreated, and what it held is lost; %w to use the new topic", t.name, ErrNeedsRestart)
	case !t.unknownSince.IsZero() && time.Since(t.unknownSince) >= deletedAfter:
		return fmt.Errorf("topic %q was deleted, and what it held is lost; %w, which creates it again", t.name, ErrNeedsRestart)
	}
	return nil
}

// Partitions returns the number of the topic's partitions, and a channel that is
// closed when more are found.
func (o *Owner) Partitions() (int, <-chan struct{}) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.count, o.grown
}

// Refresh looks for new partitions now, and gives up if no broker answers soon.
func (o *Owner) Refresh(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, RetryPause)
	defer cancel()
	_ = o.lookUp(ctx)
}

// awaitTopics waits until both topics exist and the owner may use them. Without AwaitACLs it fails if an ACL is missing.
func (o *Owner) awaitTopics(ctx context.Context) (ready bool, err error) {
	for {
		err := checkACLs(ctx, o.log, kmsg.ACLOperationRead, kmsg.ACLOperationWrite)
		if err == nil {
			err = checkACLs(ctx, o.target, kmsg.ACLOperationWrite)
		}
		if errors.Is(err, kerr.TopicAuthorizationFailed) && !o.cfg.AwaitACLs {
			return false, err
		}
		err = cmp.Or(err, o.lookUp(ctx))
		if ctx.Err() == nil {
			o.groupProblem.set(err)
		}
		if err == nil {
			return true, nil
		}
		if !idle.Sleep(ctx, RetryPause) {
			return false, nil
		}
	}
}

func checkACLs(ctx context.Context, w *Writer, needed ...kmsg.ACLOperation) error {
	topic, err := describe(ctx, w.client, w.topic)
	if err != nil && !errors.Is(err, kerr.TopicAuthorizationFailed) {
		return fmt.Errorf("look up topic %q: %w", w.topic, err)
	}
	if err == nil {
		needed = slices.DeleteFunc(needed, func(op kmsg.ACLOperation) bool {
			return topic.AuthorizedOperations < 0 || topic.AuthorizedOperations&(1<<op) != 0 // negative: not told
		})
	}
	if len(needed) > 0 {
		return &shareq.RemedyError{Problem: "an ACL is missing", Remedy: fmt.Sprintf("grant %v on topic %q", needed, w.topic), Err: kerr.TopicAuthorizationFailed}
	}
	return nil
}

// watch keeps the metadata fresh until ctx ends. It reports no error of its own:
// the reads and writes that fail do that.
func (o *Owner) watch(ctx context.Context) {
	for interval := watchInterval; idle.Sleep(ctx, idle.Pause(interval)); {
		attempt, cancel := context.WithTimeout(ctx, watchInterval)
		interval = watchInterval
		if o.lookUp(attempt) != nil {
			interval = RetryPause
			o.troubledAt.Store(time.Now().UnixNano())
		}
		cancel()
	}
}

// lookUp asks for the metadata of both topics, and acts on it.
func (o *Owner) lookUp(ctx context.Context) error {
	req := kmsg.NewPtrMetadataRequest()
	req.Topics = []kmsg.MetadataRequestTopic{{Topic: &o.cfg.Topic}, {Topic: &o.cfg.Target}}
	resp, err := req.RequestWith(ctx, cmp.Or(o.cfg.Control, o.client))

	o.mu.Lock()
	defer o.mu.Unlock()
	log, target := &o.topics[0], &o.topics[1]
	if err != nil { // an outage says nothing about the topics
		log.unknownSince, target.unknownSince = time.Time{}, time.Time{}
		return fmt.Errorf("look up topic %q: %w", o.cfg.Topic, err)
	}
	logErr := log.observe(answerFor(resp, log.name))
	targetErr := target.observe(answerFor(resp, target.name))
	o.topicProblem.set(cmp.Or(log.needsRestart(), target.needsRestart()))
	if log.recreated || target.recreated {
		o.stop() // so that the partitions go to workers that have restarted
	} else if leaders, err := kafkalog.LeadersIn(resp, log.name); err == nil {
		o.noteCount(len(leaders))
	}
	if o.follower != nil {
		o.follower.NoteLeaders(resp)
	}
	return cmp.Or(logErr, targetErr)
}

func answerFor(resp *kmsg.MetadataResponse, name string) kmsg.MetadataResponseTopic {
	for _, topic := range resp.Topics {
		if topic.Topic != nil && *topic.Topic == name {
			return topic
		}
	}
	return kmsg.MetadataResponseTopic{ErrorCode: kerr.UnknownTopicOrPartition.Code}
}

// noteCount never forgets a partition, because a broker's metadata can be behind. The caller holds mu.
func (o *Owner) noteCount(partitions int) {
	if partitions <= o.count {
		return
	}
	if o.count = partitions; o.member != nil {
		o.cfg.Logger.Info("partitions were added to the topic", "partitions", partitions)
		o.client.ForceMetadataRefresh()
		o.member.ForceMetadataRefresh() // the group's leader then rebalances
		close(o.grown)
		o.grown = make(chan struct{})
	}
}
