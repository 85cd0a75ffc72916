package shareq_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkatest"
)

func TestAMissingTopicOrACLIsATypedError(t *testing.T) {
	t.Parallel()
	kafka := kafkatest.StartFake(t)
	denied := kafka.Topic(1)
	kafka.Fake.Fault(kfake.Fault{Topic: denied, Err: kerr.TopicAuthorizationFailed, Count: -1})
	client := kafka.NewClient(kgo.UnknownTopicRetries(1))
	for topic, want := range map[string]struct {
		is, isNot, cause error
		remedy           string
	}{
		"missing": {shareq.ErrMissingTopic, shareq.ErrMissingACL, kerr.UnknownTopicOrPartition, "shareq setup"},
		denied:    {shareq.ErrMissingACL, shareq.ErrMissingTopic, kerr.TopicAuthorizationFailed, "grant"},
	} {
		queue, err := shareq.NewQueue(client, topic)
		kafkatest.Must(t, err)
		_, enqueueErr := shareq.NewTask[int]("count").Enqueue(t.Context(), queue, 1)
		var readErr error
		for _, err := range shareq.ReadDeadLetters(t.Context(), client, topic) {
			readErr = err
		}
		for _, err := range []error{enqueueErr, readErr} {
			typed, ok := errors.AsType[*shareq.RemedyError](err)
			if !ok || !strings.Contains(typed.Remedy, want.remedy) || !errors.Is(err, want.is) || errors.Is(err, want.isNot) || !errors.Is(err, want.cause) {
				t.Errorf("topic %s: %v", topic, err)
			}
		}
	}
}
