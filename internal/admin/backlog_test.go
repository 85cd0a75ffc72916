package admin

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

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
	if believed := new(BacklogReader).confirm(t.Context(), c.Client, groupPartition{topic, topic, 0}, &p); !believed || p.Backlog() != 1 {
		t.Errorf("the progress is %+v; believed: %v", p, believed)
	}
}
