package admin

import (
	"errors"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq/internal/kafkatest"
)

func TestTheShareCoordinatorKnowsAStartThatTheBrokerLeftOut(t *testing.T) {
	if !kafkatest.Real() {
		t.Skip("the embedded broker has no share coordinator")
	}
	t.Parallel()
	c := kafkatest.Start(t)
	topic := c.Topic(1)
	c.Produce(&kgo.Record{Topic: topic}, &kgo.Record{Topic: topic}, &kgo.Record{Topic: topic})
	var starts kadm.Offsets
	starts.AddOffset(topic, 0, 2, -1)
	kafkatest.Eventually(t, "the group has a start", func() bool {
		altered, err := c.Admin.AlterShareGroupOffsets(t.Context(), topic, starts)
		return err == nil && altered.Error() == nil
	})
	progress, err := ReadProgress(t.Context(), c.Client, topic, topic)
	kafkatest.Must(t, err)

	p := progress[0]
	p.Unsettled, p.Lag = -1, -1
	if believed := new(BacklogReader).confirm(t.Context(), c.Client, groupPartition{topic, topic, 0}, &p, 1); !believed || p.Backlog() != 1 {
		t.Errorf("the progress is %+v; believed: %v", p, believed)
	}
}

func TestAStartThatCameMeanwhileCastsNoDoubtOnAnEarlierAnswer(t *testing.T) {
	t.Parallel()
	c := kafkatest.StartFake(t)
	topic := c.Topic(1)
	c.Produce(&kgo.Record{Topic: topic})
	var starts kadm.Offsets
	starts.AddOffset(topic, 0, 0, -1)
	_, err := c.Admin.AlterShareGroupOffsets(t.Context(), topic, starts)
	kafkatest.Must(t, err)

	// The first caller is told "no start". Before it goes on, a second is told of one.
	var reader BacklogReader
	restore, other := c.FailShareCoordinator(topic), c.NewClient()
	var hasOvertaken atomic.Bool
	c.Fake.ControlKey(kmsg.ShareGroupDescribe.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		if !hasOvertaken.Swap(true) {
			restore()
			c.Fake.SleepControl(func() { _, _ = reader.Read(t.Context(), other, topic, topic) })
		}
		return nil, nil, false
	})
	if _, err := reader.Read(t.Context(), c.Client, topic, topic); err != nil || !hasOvertaken.Load() {
		t.Errorf("got %v; overtaken: %v", err, hasOvertaken.Load())
	}
	c.FailShareCoordinator(topic)
	if _, err := reader.Read(t.Context(), c.Client, topic, topic); !errors.Is(err, ErrBacklogUnknown) {
		t.Errorf("after a start has been seen, an answer without one gives %v", err)
	}
}
