package inspect

import (
	"context"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/kafkatest"
)

func TestAReplayOverridesAProducersOptions(t *testing.T) {
	t.Parallel()
	kafka := kafkatest.Start(t)
	elsewhere := kafka.Topic(1)
	for name, options := range map[string][]kgo.Opt{
		"DefaultProduceTopicAlways": {kgo.DefaultProduceTopic(elsewhere), kgo.DefaultProduceTopicAlways()},
		"ManualFlushing":            {kgo.ManualFlushing()},
		"TransactionalID":           {kgo.TransactionalID(elsewhere)},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, kafka, Config{KafkaOptions: options}).setUp(1)
			r.bury(2)
			ctx, cancel := context.WithTimeout(t.Context(), kafkatest.Patience)
			defer cancel()
			_, err := r.Replay(ctx, Filter{All: true}, ReplayOptions{})
			must(t, err)
			r.wantEachReplayedOnce(2)
		})
	}
}
