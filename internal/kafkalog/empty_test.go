package kafkalog_test

import (
	"errors"
	"math"
	"strings"
	"testing"

	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/internal/wire"
)

func TestAnEmptyResponseIsRetried(t *testing.T) {
	t.Parallel()
	c := kafkatest.StartFake(t)
	topic := c.Topic(1)
	fill(t, c, topic, 0, 2, 1)
	c.EmptyFetches(topic, 0, 2)
	checkKeys(t, kafkalog.Topic(t.Context(), c.Client, topic), "0", "1")
	c.EmptyFetches(topic, 0, 1)
	if _, err := kafkalog.At(t.Context(), c.Client, wire.Position{Topic: topic, Offset: 1}); err != nil {
		t.Errorf("a record that is there gave %v", err)
	}
}

func TestResponsesThatStayEmptyAreAnError(t *testing.T) {
	kafkatest.InFakeTime(t, func(t *testing.T, c *kafkatest.Cluster) {
		topic := c.Topic(1)
		fill(t, c, topic, 0, 2, 1)
		c.EmptyFetches(topic, 0, math.MaxInt32)
		var last error
		for _, err := range kafkalog.Topic(t.Context(), c.Client, topic) {
			last = err
		}
		if last == nil || errors.Is(last, kafkalog.ErrGone) || !strings.Contains(last.Error(), "tiered storage") {
			t.Errorf("the reading ended with %v", last)
		}
	})
}

func TestALogThatEndsBeforeItsSpanIsAnError(t *testing.T) {
	t.Parallel()
	c := kafkatest.Start(t)
	topic := c.Topic(1)
	fill(t, c, topic, 0, 2, 1)
	var errs []error
	for _, err := range kafkalog.Read(t.Context(), c.Client, topic, kafkalog.Span{End: 3}) {
		errs = append(errs, err)
	}
	if len(errs) != 3 || errs[2] == nil {
		t.Errorf("got %v", errs)
	}
}
