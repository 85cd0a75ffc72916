package shareq_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkatest"
)

func sortedKeys(c *kafkatest.Cluster, topic string) (keys []string) {
	for _, record := range c.Records(topic) {
		keys = append(keys, string(record.Key))
	}
	slices.Sort(keys)
	return keys
}

// Each job has a queue of its own on one client, since a second purge of that client would lose jobs.
func TestQueuesFollowARecreatedTopicAndLoseNoJob(t *testing.T) {
	t.Parallel()
	c := kafkatest.Start(t)
	client, topic := c.NewClient(), c.Topic(4)
	for life, partitions := range []int32{4, 1, 3} {
		if life > 0 {
			c.DeleteTopic(topic)
			c.CreateTopic(topic, partitions)
		}
		var ids []string
		var enqueues errgroup.Group
		for i := range 40 {
			id, queue := fmt.Sprintf("%d-%02d", life, i), queueOn(t, client, topic)
			ids = append(ids, id)
			enqueues.Go(func() error { return <-enqueueInBackground(t.Context(), queue, id) })
		}
		kafkatest.Must(t, enqueues.Wait())
		checkEqual(t, ids, sortedKeys(c, topic))
	}
}

func TestADeletedTopicIsMissingUntilItIsCreatedAgain(t *testing.T) {
	t.Parallel()
	c := kafkatest.Start(t)
	queue := queueOn(t, c.NewClient(kgo.UnknownTopicRetries(1)), c.Topic(1))
	kafkatest.Must(t, <-enqueueInBackground(t.Context(), queue, "before"))
	c.DeleteTopic(queue.Name())
	if err := <-enqueueInBackground(t.Context(), queue, "refused"); !errors.Is(err, shareq.ErrMissingTopic) {
		t.Errorf("got %v", err)
	}
	c.CreateTopic(queue.Name(), 1)
	kafkatest.Must(t, <-enqueueInBackground(t.Context(), queue, "after"))
	checkEqual(t, []string{"after"}, sortedKeys(c, queue.Name()))
}

// A broker that is behind gives the same error for a topic that is still the same.
func TestABrokerThatForgetsATopicForAMomentLosesNoJob(t *testing.T) {
	t.Parallel()
	c := kafkatest.StartFake(t)
	queue := queueOn(t, c.NewClient(kgo.UnknownTopicRetries(0)), c.Topic(1))
	var ids []string
	for refusals := range 3 {
		if refusals > 0 {
			c.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.UnknownTopicID, Count: refusals})
		}
		for _, id := range []string{fmt.Sprint(refusals, "a"), fmt.Sprint(refusals, "b")} {
			kafkatest.Must(t, <-enqueueInBackground(t.Context(), queue, id))
			ids = append(ids, id)
		}
	}
	checkEqual(t, ids, sortedKeys(c, queue.Name()))
}

func TestATransactionalClientIsToldOfARecreatedTopic(t *testing.T) {
	t.Parallel()
	c := kafkatest.StartFake(t)
	client := c.NewClient(kgo.TransactionalID(kafkatest.Name()))
	queue := queueOn(t, client, c.Topic(1))
	kafkatest.Must(t, client.BeginTransaction())
	kafkatest.Must(t, <-enqueueInBackground(t.Context(), queue, "lost with the topic"))
	c.DeleteTopic(queue.Name())
	c.CreateTopic(queue.Name(), 1)
	checkError(t, <-enqueueInBackground(t.Context(), queue, "refused"), "make a new Kafka client")
	if client.EndTransaction(t.Context(), kgo.TryCommit) == nil {
		t.Error("the transaction has committed without its first job")
	}
}
