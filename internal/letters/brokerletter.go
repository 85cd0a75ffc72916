package letters

import (
	"strings"

	"strconv"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/observe"
	"github.com/shareq-go/shareq/internal/topology"
	"github.com/shareq-go/shareq/internal/wire"
)

// ReasonUnrecorded is the reason of a letter that only the broker wrote, for a job that a worker rejected.
const ReasonUnrecorded shareq.Reason = "unrecorded"

const (
	brokerTopicSetting = "errors.deadletterqueue.topic.name"
	brokerHeaderPrefix = "__dlq.errors."
)

// brokerLetter is a dead letter that Kafka 4.4 or later wrote itself.
type brokerLetter struct {
	about      wire.Position
	group      string
	message    string
	deliveries int
}

func parseBrokerLetter(record *kgo.Record) (brokerLetter, bool) {
	fields := map[string]string{}
	for _, h := range record.Headers {
		if name, ok := strings.CutPrefix(h.Key, brokerHeaderPrefix); ok {
			fields[name] = string(h.Value)
		}
	}
	about, err := wire.ParsePosition(fields["topic"] + "/" + fields["partition"] + "/" + fields["offset"])
	deliveries, _ := strconv.Atoi(fields["delivery.count"]) // the broker leaves it out when it does not know
	return brokerLetter{about, fields["group"], fields["message"], deliveries}, err == nil
}

func (b brokerLetter) isOf(names topology.Set) bool {
	return b.about.Topic == names.Queue && b.group == names.Group ||
		b.about.Topic == names.Retry && b.group == names.Retry
}

// complete joins a broker's letter with the record that it is about, which is nil if it is gone.
func (b brokerLetter) complete(q *observe.Queue, record, source *kgo.Record) Letter {
	job := wire.Copy{Job: wire.Job{ID: b.about.String(), Key: record.Key, Value: record.Value, Source: b.about}}
	if source != nil {
		job = q.ParseJob(source, "")
	}
	reason := shareq.ReasonDeliveryLimit
	if strings.Contains(b.message, "rejected") {
		reason = ReasonUnrecorded
	}
	return Letter{
		ByBroker: true, Position: wire.PositionOf(record),
		Letter: wire.Letter{
			Job: job.Job, Queue: q.Names.Queue, Group: q.Names.Group, Reason: string(reason), Error: b.message, Attempts: job.Attempts + b.deliveries,
			FailedAt: record.Timestamp, Pointer: source == nil, Birth: job.Birth, History: job.History, Unknown: job.Unknown,
		},
	}
}
