package shareq_test

import (
	"context"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/kafkatest"
)

func TestEnqueueFlushesAClientThatIsFlushedByHand(t *testing.T) {
	c := kafkatest.Start(t)
	topic := c.Topic(2)
	queue := queueOn(t, c.NewClient(kgo.ManualFlushing()), topic)
	ctx, cancel := context.WithTimeout(t.Context(), kafkatest.Patience)
	defer cancel()
	for range 2 {
		_, err := shipOrder.EnqueueMany(ctx, queue, make([]order, 3))
		kafkatest.Must(t, err)
	}
	checkEqual(t, 6, len(c.Records(topic)))
}
