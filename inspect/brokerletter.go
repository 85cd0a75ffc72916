package inspect

import (
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/wire"
)

// ReasonUnrecorded is the reason of a letter that only the broker wrote, for a job
// that a worker rejected. The worker's log has the error.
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

func (in *Inspector) ownsBrokerLetter(b brokerLetter) bool {
	return b.about.Topic == in.names.Queue && b.group == in.names.Group ||
		b.about.Topic == in.names.Retry && b.group == in.names.Retry
}

// completeBrokerLetter joins a broker's letter with the record that it is about,
// which is nil if it is gone.
func (in *Inspector) completeBrokerLetter(b brokerLetter, record, source *kgo.Record) storedLetter {
	job := wire.Copy{Job: wire.Job{ID: b.about.String(), Key: record.Key, Value: record.Value, Source: b.about}}
	if source != nil {
		job = in.parseLive(source, "")
	}
	reason := shareq.ReasonDeliveryLimit
	if strings.Contains(b.message, "rejected") {
		reason = ReasonUnrecorded
	}
	message := in.message(job.Job)
	message.Attempt = job.Attempts + b.deliveries
	letter := Letter{ByBroker: true, LastCheckpoint: checkpointOf(job.Job), DeadLetter: shareq.DeadLetter{
		Message: message, Group: in.names.Group, Reason: reason, Error: b.message, FailedAt: record.Timestamp,
		Position: shareq.Position(wire.PositionOf(record)), PayloadAtSource: source == nil,
	}}
	return storedLetter{letter, job.Unknown}
}
